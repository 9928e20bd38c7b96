//! Hashes everything that a pass depends on, apart from the commit.
//!
//! The hash is equal in all checkouts on like machines: no path of the checkout, and no file's time,
//! goes into it.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;

use super::setup::setup_commands_run;
use super::stage_session::Session;
use crate::host::hash::hash;
use crate::host::mutex::lock;
use crate::project::Project;
use crate::project::disk::{git, outside_inputs};

impl Session<'_> {
    /// `installed` has a hash of each suite's toolchain and packages.
    pub fn configuration_hash(&self, installed: &BTreeMap<String, String>) -> String {
        let project = self.project;
        // The project file and the baselines count by their contents, since git may ignore them.
        let project_file = project.file.as_ref().and_then(|file| fs::read(file).ok());
        let baselines: Vec<_> = project
            .baseline_files(&self.stage)
            .map(|file| fs::read(file).ok())
            .collect();
        // Two projects in one repository may share a state folder, a project file and test ids.
        let path_in_repository = git::top_level(&project.root)
            .and_then(|repository| project.root.strip_prefix(repository).ok())
            .map(|path| path.to_string_lossy());

        hash(&(
            env!("CARGO_PKG_VERSION"),
            self.stage.name_in_pipelines(),
            project_file,
            path_in_repository,
            &self.settings.simulate_gpus,
            &self.settings.seed,
            baselines,
            hash_of_inputs_outside_git(project),
            installed,
        ))
    }
}

/// A hash of the code that git ignores, and of the environment variables that tests may read.
///
/// The hash is cached until another `setup` command has run, which may have built something.
fn hash_of_inputs_outside_git(project: &Project) -> String {
    static CACHE: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut cache = lock(&CACHE);
    let key = hash(&setup_commands_run());
    let cached = cache.entry(key).or_insert_with(|| {
        let ignored_code = outside_inputs::hashes_of_ignored_code(&project.root);
        let programs = project.hashes_of_commands_programs();
        let mut variables = outside_inputs::relevant_variables(&project.root);
        variables.extend(project.variables_of_commands());
        let checkout = git::top_level(&project.root).unwrap_or(&project.root);
        for value in variables.values_mut() {
            *value = without_checkout_path(value, &checkout.to_string_lossy());
        }
        hash(&(ignored_code, variables, programs))
    });
    cached.clone()
}

/// Replaces the checkout's path in a variable's value with NUL, which no value can hold.
///
/// A value with `..` stays as it is, since it may lead out of the checkout.
pub fn without_checkout_path(value: &str, checkout: &str) -> String {
    if value.contains("..") {
        return value.to_owned();
    }
    let mut result = String::new();
    for piece in value.split_inclusive([':', ' ', '=', ',']) {
        match piece.strip_prefix(checkout) {
            Some(rest) if rest.is_empty() || rest.starts_with(['/', ':', ' ', ',']) => {
                result.push('\0');
                result += rest;
            }
            _ => result += piece,
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_inside_the_checkout_lose_its_path() {
        for (value, expected) in [
            ("/ci/a", "\0"),
            ("--data=/ci/a/data:/ci/a:/usr", "--data=\0/data:\0:/usr"),
            ("/ci/a2/data", "/ci/a2/data"),
            ("/mnt/ci/a/data", "/mnt/ci/a/data"),
            ("/ci/a/../models", "/ci/a/../models"),
        ] {
            assert_eq!(without_checkout_path(value, "/ci/a"), expected);
        }
    }
}
