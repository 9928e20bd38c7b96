//! Inputs outside the commit that can change the outcome of a suite's `commands`: the programs that
//! they run, and the environment variables that shells read for them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use super::git;
use super::outside_inputs::{hash_of_file, may_affect_tests};
use super::project::Project;

/// Matches `$NAME`, Make's `$(NAME)` and the start of `${NAME:-default}`.
static SHELL_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$[{(]?([A-Za-z_][A-Za-z0-9_]*)").expect("a valid expression"));

/// Git pathspecs for the files that are searched for the names of variables.
const FILES_THAT_EXPAND_VARIABLES: [&str; 4] = [":/*.sh", ":/*.bash", ":/*Makefile", ":/*.mk"];

/// GoogleTest and CTest read variables that start with these, some of which choose the cases.
const TOOL_VARIABLE_PREFIXES: [&str; 2] = ["GTEST_", "CTEST_"];

/// A folder with one of these files is a virtual environment or a tool's cache.
const MARKS_OF_NO_BUILD: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];

impl Project {
    /// Maps each program or script that a command may run to a hash of its content: those that it
    /// names, and all that were built in the checkout, since CTest or a script names none of those.
    pub fn hashes_of_commands_programs(&self) -> BTreeMap<PathBuf, String> {
        let mut paths = BTreeSet::new();
        let mut programs = BTreeSet::new();
        for suite in self.config.suites.values() {
            for (_, command) in suite.commands() {
                let folder = suite
                    .root
                    .join(command.working_dir.as_deref().unwrap_or(""));
                programs.extend(command.run.first());
                for argument in &command.run {
                    paths.insert(folder.join(argument));
                    paths.extend(argument.split_whitespace().map(|word| folder.join(word)));
                }
            }
        }
        if paths.is_empty() {
            return BTreeMap::new();
        }
        paths.extend(built_programs(&self.root));

        let mut hashes = BTreeMap::new();
        for path in paths {
            let file = self.root.join(&path);
            if is_program(&file) {
                hashes.insert(path, hash_of_file(&file));
            }
        }
        for program in programs {
            if let Some(file) = find_on_path(program) {
                hashes.insert(program.into(), hash_of_file(&file));
            }
        }
        hashes
    }

    /// The environment variables of this process that a command, a tracked shell script or a
    /// Makefile expands, and those of GoogleTest and CTest.
    pub fn variables_of_commands(&self) -> BTreeMap<String, String> {
        let commands = self
            .config
            .suites
            .values()
            .flat_map(|suite| suite.commands());
        let mut scripts: Vec<_> = commands.map(|(_, command)| command.run.join(" ")).collect();
        if scripts.is_empty() {
            return BTreeMap::new();
        }
        for file in git::tracked_files(&self.root, &FILES_THAT_EXPAND_VARIABLES) {
            let bytes = fs::read(self.root.join(file)).unwrap_or_default();
            scripts.push(String::from_utf8_lossy(&bytes).into_owned());
        }

        let mut expanded_names = BTreeSet::new();
        for script in &scripts {
            for found in SHELL_VARIABLE.captures_iter(script) {
                expanded_names.insert(found[1].to_owned());
            }
        }

        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let is_of_tool = TOOL_VARIABLE_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix));
            if (is_of_tool || expanded_names.contains(&name)) && may_affect_tests(&name) {
                variables.insert(name, value.to_string_lossy().into_owned());
            }
        }
        variables
    }
}

fn find_on_path(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").filter(|_| !program.contains('/'))?;
    std::env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|file| is_program(file))
}

/// The binaries, shared libraries and executable scripts that git ignores, relative to `root`.
fn built_programs(root: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for ignored_path in git::ignored_paths(root) {
        let start = root.join(&ignored_path);
        let entries = WalkDir::new(&start)
            .follow_root_links(false)
            .into_iter()
            .filter_entry(may_hold_a_build);
        for entry in entries.flatten() {
            // On some file systems, even a model's weights count as executable.
            if is_program(entry.path()) && starts_like_a_program(entry.path()) {
                let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
                paths.push(path.to_owned());
            }
        }
    }
    paths
}

fn may_hold_a_build(entry: &DirEntry) -> bool {
    if !entry.file_type().is_dir() {
        return true;
    }
    let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
    let has_mark = |mark: &&str| entry.path().join(mark).exists();
    !is_hidden && !MARKS_OF_NO_BUILD.iter().any(has_mark)
}

fn starts_like_a_program(file: &Path) -> bool {
    let mut start = [0; 4];
    let was_read = File::open(file).and_then(|mut file| file.read_exact(&mut start));
    was_read.is_ok() && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

fn is_program(file: &Path) -> bool {
    let Ok(metadata) = file.metadata() else {
        return false;
    };
    let is_executable = metadata.permissions().mode() & 0o111 != 0;
    let is_script = file
        .extension()
        .is_some_and(|extension| extension == "sh" || extension == "py");
    metadata.is_file() && (is_executable || is_script)
}
