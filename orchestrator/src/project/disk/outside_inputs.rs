//! Inputs that can change the outcome of tests but are not part of the commit: code that git
//! ignores, and environment variables.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use walkdir::{DirEntry, WalkDir};

use super::git;
use crate::host::hash::{hash, sha256_of_stream};
use crate::host::secrets;

/// The extensions of generated or built modules, and of runners' settings.
const CODE_EXTENSIONS: [&str; 6] = ["py", "so", "rs", "ini", "toml", "cfg"];

/// Git pathspecs for the source files that are searched for the names of variables.
const FILES_THAT_READ_VARIABLES: [&str; 2] = [":/*.py", ":/*.rs"];

/// These variables change what a runner, an interpreter or a compiler does, so they always count.
const RUNNER_VARIABLES: [&str; 9] = [
    "PYTEST_ADDOPTS",
    "PYTEST_PLUGINS",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
    "PYTHONOPTIMIZE",
    "PYTHONWARNINGS",
    "PYTHONDEVMODE",
    "NEXTEST_PROFILE",
    "RUSTFLAGS",
    "LD_PRELOAD",
];

/// The starts of the variables that interpreters, the C library and numerical libraries read.
const LIBRARY_VARIABLE_PREFIXES: [&str; 16] = [
    "CUBLAS",
    "CUDA_",
    "CUDNN_",
    "GLOO_",
    "LC_",
    "LD_",
    "MKL_",
    "NCCL_",
    "NVIDIA_TF32",
    "OMP_",
    "OPENBLAS_",
    "PYTHON",
    "PYTORCH_",
    "RUST_",
    "TORCH_",
    "TRITON_",
];

/// Patterns for the variables that identify a job, machine, checkout or terminal. They differ
/// between any two pipelines, so they do not count even if the code names them.
const PER_JOB_VARIABLES: [&str; 31] = [
    "GITHUB_*",
    "ACTIONS_*",
    "RUNNER_*",
    "CI_*",
    "GITLAB_*",
    "BUILDKITE*",
    "SLURM*",
    "JENKINS_*",
    "BUILD_ID",
    "BUILD_NUMBER",
    "BUILD_TAG",
    "BUILD_URL",
    "JOB_*",
    "NODE_NAME",
    "WORKSPACE*",
    "HOST*",
    "SSH_*",
    "XDG_*",
    "*_VISIBLE_DEVICES",
    "HOME",
    "PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "*PWD",
    "TMPDIR",
    "TERM*",
    "COLUMNS",
    "LINES",
    "SHLVL",
    "PYTEST_*",
    "_",
];

/// Maps the path of each code file that git ignores to a hash of its content.
///
/// An ignored folder counts only if it is a Python package, which leaves out `build` and venvs.
pub fn hashes_of_ignored_code(root: &Path) -> BTreeMap<String, String> {
    let mut hashes = BTreeMap::new();
    for ignored_path in git::ignored_paths(root) {
        for path in with_package_contents(root, ignored_path) {
            let file = root.join(&path);
            if has_code_extension(&path) && file.is_file() {
                hashes.insert(path.to_string_lossy().into_owned(), hash_of_file(&file));
            }
        }
    }
    hashes
}

/// Returns `path`, and if that is a Python package, what it and its subpackages hold. All paths are
/// relative to `root`. Symlinks to folders are not followed.
fn with_package_contents(root: &Path, path: PathBuf) -> Vec<PathBuf> {
    let start = root.join(&path);
    let entries = WalkDir::new(&start)
        .follow_root_links(false)
        .into_iter()
        .filter_entry(is_file_or_package);
    let mut paths = Vec::new();
    for entry in entries.flatten().filter(|entry| entry.depth() > 0) {
        let inner_path = entry.path().strip_prefix(&start).unwrap_or(entry.path());
        paths.push(path.join(inner_path));
    }
    paths.push(path);
    paths
}

fn is_file_or_package(entry: &DirEntry) -> bool {
    !entry.file_type().is_dir() || entry.path().join("__init__.py").is_file()
}

fn has_code_extension(path: &Path) -> bool {
    CODE_EXTENSIONS
        .iter()
        .any(|extension| path.extension() == Some(extension.as_ref()))
}

/// For a file that cannot be read, the error message stands in for the hash.
pub(super) fn hash_of_file(path: &Path) -> String {
    File::open(path)
        .and_then(sha256_of_stream)
        .unwrap_or_else(|cause| cause.to_string())
}

/// The environment variables of this process that tests may depend on: those that a runner reads,
/// and those whose names appear in quotes in the repository's code.
pub fn relevant_variables(root: &Path) -> BTreeMap<String, String> {
    let mut environment = environment();
    let candidates: Vec<_> = environment
        .keys()
        .filter(|name| may_affect_tests(name))
        .collect();
    let quoted_names = names_quoted_in_code(root, &candidates);
    environment
        .retain(|name, _| RUNNER_VARIABLES.contains(&name.as_str()) || quoted_names.contains(name));
    environment
}

/// The environment variables that are no secret, and are the same in all jobs on like machines.
/// `PATH` is among them, since it decides which programs a test starts.
pub fn comparable_variables() -> BTreeMap<String, String> {
    let mut environment = environment();
    environment.retain(|name, _| may_affect_tests(name) || name == "PATH");
    environment
}

/// Shows which of the [`comparable_variables`] differ between two commands. A fingerprint has only
/// 16 bits, so that it cannot confirm a guess at a long value.
pub fn fingerprints_of_variables() -> BTreeMap<String, String> {
    let mut variables = comparable_variables();
    variables.remove("PATH");
    // A run stores its seed among its settings, and whatever repeats the run takes it from there.
    variables.remove("PYTHONHASHSEED");
    for (name, value) in &mut variables {
        *value = hash(&(name, &value))[..4].to_owned();
    }
    variables
}

/// The environment variables that runners, loaders and installed native code read unseen.
pub fn variables_read_by_tools() -> BTreeMap<String, String> {
    let mut environment = environment();
    environment.retain(|name, _| is_read_by_tools(name));
    environment
}

pub fn is_read_by_tools(variable: &str) -> bool {
    let is_of_library = LIBRARY_VARIABLE_PREFIXES
        .iter()
        .any(|prefix| variable.starts_with(prefix));
    RUNNER_VARIABLES.contains(&variable)
        || matches!(variable, "PYTHONPATH" | "LANG" | "TZ")
        || (is_of_library && may_affect_tests(variable))
}

fn environment() -> BTreeMap<String, String> {
    let to_string = |text: OsString| text.to_string_lossy().into_owned();
    let variables = std::env::vars_os();
    variables
        .map(|(name, value)| (to_string(name), to_string(value)))
        .collect()
}

/// Those of `names` that a tracked source file contains in single or double quotes.
fn names_quoted_in_code(root: &Path, names: &[&String]) -> BTreeSet<String> {
    const PATTERNS_PER_NAME: usize = 2;
    let patterns = names
        .iter()
        .flat_map(|name| [format!("\"{name}\""), format!("'{name}'")]);
    let finder =
        AhoCorasick::new(patterns).expect("an environment is far smaller than the finder's limits");

    let mut quoted_names = BTreeSet::new();
    for file in git::tracked_files(root, &FILES_THAT_READ_VARIABLES) {
        let code = std::fs::read(root.join(file)).unwrap_or_default();
        for occurrence in finder.find_iter(&code) {
            let name_index = occurrence.pattern().as_usize() / PATTERNS_PER_NAME;
            quoted_names.insert(names[name_index].clone());
        }
    }
    quoted_names
}

/// Whether a variable that the code names counts as an input of the tests.
pub(super) fn may_affect_tests(variable: &str) -> bool {
    !differs_per_job(variable) && !secrets::is_secret_variable(variable)
}

fn differs_per_job(variable: &str) -> bool {
    PER_JOB_VARIABLES
        .iter()
        .any(|pattern| glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(variable)))
}
