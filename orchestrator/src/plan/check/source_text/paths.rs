//! Decides which files and folders must be read for the checks in this folder.

use std::collections::BTreeSet;

use super::suites::{NamedSuite, suites_of_entry, suites_of_waiver};
use crate::plan::check::input::CheckInput;
use crate::project::lists::waivers::NameGlob;
use crate::project::python::sources::SuitePath;
use crate::project::syntax::glob::PathGlob;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// Returns the paths that entries and waivers name, and the test files in the listed folders. If a
/// stage takes every test, the test files of all suites are included too.
///
/// `find_test_files(suite, folder)` lists the test files in a folder, or with `None` in the suite.
/// `expand(suite, glob)` lists the paths that match a glob.
pub fn needed_paths(
    input: &CheckInput,
    find_test_files: impl Fn(&str, Option<&str>) -> Vec<String>,
    expand: impl Fn(&str, &PathGlob) -> Vec<String>,
) -> BTreeSet<SuitePath> {
    let mut paths = waived_paths(input, &expand);
    let entry_texts: BTreeSet<_> = input.entries().map(|entry| &entry.text).collect();
    for entry_text in entry_texts {
        for suite in suites_of_entry(input.config, entry_text) {
            paths.extend(paths_of_entry(suite, entry_text, &find_test_files, &expand));
        }
    }
    if input.has_stage_without_context() {
        for suite_name in input.config.suites.keys() {
            for file in find_test_files(suite_name, None) {
                paths.insert(SuitePath::new(suite_name, &file));
            }
        }
    }
    paths
}

/// Returns the paths that the waivers of tests name.
pub fn waived_paths(
    input: &CheckInput,
    expand: impl Fn(&str, &PathGlob) -> Vec<String>,
) -> BTreeSet<SuitePath> {
    let mut paths = BTreeSet::new();
    for waiver in input.waivers_of_tests() {
        for suite in suites_of_waiver(input.config, &waiver.name) {
            let name = suite.config.without_prefix(&waiver.name);
            paths.insert(suite.path(path_of(name)));
            if let Some(glob) = NameGlob::of(name) {
                let files = expand(suite.name, &glob.files);
                paths.extend(files.iter().map(|file| suite.path(file)));
            }
        }
    }
    paths
}

fn paths_of_entry(
    suite: NamedSuite,
    entry_text: &str,
    find_test_files: impl Fn(&str, Option<&str>) -> Vec<String>,
    expand: impl Fn(&str, &PathGlob) -> Vec<String>,
) -> Vec<SuitePath> {
    // The whole entry may be one id whose path has spaces or quotes, which parsing would split.
    let as_id = suite.config.without_prefix(entry_text);
    let mut paths = vec![suite.path(path_of(as_id))];

    let runner = runner_of(suite.config);
    let query = suite.parse_entry(entry_text).unwrap_or_default();
    let mut names = query.paths.clone();
    for glob in query.globs.values() {
        names.extend(expand(suite.name, glob));
    }
    for name in &names {
        paths.push(suite.path(path_of(name)));
        let may_be_folder = !name.contains(".py");
        if !may_be_folder {
            continue;
        }
        for file in find_test_files(suite.name, Some(name)) {
            if !runner.ignores(&query, &file) {
                paths.push(suite.path(&file));
            }
        }
    }
    paths
}
