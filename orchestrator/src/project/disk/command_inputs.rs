//! Inputs outside the commit that can change the outcome of a suite's `commands`: the programs that
//! they name, and the environment variables that shells read for them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::git;
use super::outside_inputs::{hash_of_file, may_affect_tests};
use super::project::Project;

/// Matches `$NAME` and the start of `${NAME:-default}`.
static SHELL_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)").expect("a valid expression"));

impl Project {
    /// Maps each program or script that a command names by its path to a hash of its content. Such
    /// a file may be built, or lie outside the repository.
    pub fn hashes_of_commands_programs(&self) -> BTreeMap<PathBuf, String> {
        let mut hashes = BTreeMap::new();
        for suite in self.config.suites.values() {
            for (_, command) in suite.commands() {
                let folder = suite
                    .root
                    .join(command.working_dir.as_deref().unwrap_or(""));
                for argument in &command.run {
                    let path = folder.join(argument);
                    let file = self.root.join(&path);
                    if is_program(&file) {
                        hashes.entry(path).or_insert_with(|| hash_of_file(&file));
                    }
                }
            }
        }
        hashes
    }

    /// The environment variables of this process that a command or a tracked shell script expands.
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
        for file in git::tracked_files(&self.root, &[":/*.sh", ":/*.bash"]) {
            let bytes = fs::read(self.root.join(file)).unwrap_or_default();
            scripts.push(String::from_utf8_lossy(&bytes).into_owned());
        }

        let mut variables = BTreeMap::new();
        for found in scripts
            .iter()
            .flat_map(|script| SHELL_VARIABLE.captures_iter(script))
        {
            let name = &found[1];
            if let Some(value) = std::env::var_os(name)
                && may_affect_tests(name)
            {
                variables.insert(name.to_owned(), value.to_string_lossy().into_owned());
            }
        }
        variables
    }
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
