//! What decides the outcome of tests and is no part of the commit: ignored code, and the caller's variables.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;

use super::git;
use crate::host::hash::sha256_of_stream;
use crate::host::secrets;

/// Generated or built modules, and the settings of runners.
const CODE_EXTENSIONS: [&str; 6] = ["py", "so", "rs", "ini", "toml", "cfg"];
const READERS_OF_VARIABLES: [&str; 2] = [":/*.py", ":/*.rs"];

/// These change what a runner, an interpreter or a compiler does.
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

/// These tell which job, machine, checkout or terminal this is, and so differ between any two pipelines.
const CIRCUMSTANCES: [&str; 31] = [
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

/// A hash of each file of code that git ignores. Of ignored folders only Python packages count, not `build` or a venv.
pub fn ignored_code(root: &Path) -> BTreeMap<String, String> {
    let mut hashes = BTreeMap::new();
    let mut pending: Vec<PathBuf> = git::ignored(root);
    while let Some(path) = pending.pop() {
        let full = root.join(&path);
        if !full.is_symlink() && full.join("__init__.py").is_file() {
            let entries = std::fs::read_dir(&full).into_iter().flatten().flatten();
            pending.extend(entries.map(|entry| path.join(entry.file_name())));
        } else if full.is_file()
            && CODE_EXTENSIONS
                .iter()
                .any(|code| path.extension() == Some(code.as_ref()))
        {
            hashes.insert(path.to_string_lossy().into_owned(), hash_of_file(&full));
        }
    }
    hashes
}

fn hash_of_file(path: &Path) -> String {
    File::open(path)
        .and_then(sha256_of_stream)
        .unwrap_or_else(|cause| cause.to_string())
}

/// The caller's variables that a runner reads, or whose names stand in quotes in the repository's code.
pub fn variables(root: &Path) -> BTreeMap<String, String> {
    let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
    let mut all: BTreeMap<_, _> = std::env::vars_os()
        .map(|(name, value)| (text(name), text(value)))
        .collect();
    let candidates: Vec<_> = all
        .keys()
        .filter(|name| !is_circumstance(name) && !secrets::is_in(name))
        .collect();
    let quoted = candidates
        .iter()
        .flat_map(|name| [format!("\"{name}\""), format!("'{name}'")]);
    let finder =
        AhoCorasick::new(quoted).expect("an environment is far smaller than the finder's limits");
    let mut named = BTreeSet::from(RUNNER_VARIABLES.map(str::to_owned));
    for file in git::tracked(root, &READERS_OF_VARIABLES) {
        let code = std::fs::read(root.join(file)).unwrap_or_default();
        named.extend(
            finder
                .find_iter(&code)
                .map(|found| candidates[found.pattern().as_usize() / 2].clone()),
        );
    }
    all.retain(|name, _| named.contains(name));
    all
}

fn is_circumstance(name: &str) -> bool {
    CIRCUMSTANCES
        .iter()
        .any(|pattern| glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(name)))
}
