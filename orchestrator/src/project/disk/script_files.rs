//! Finds the files of a script suite, in which each Python file is one test.

use std::collections::BTreeSet;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use super::pytest_files::has_test_name;
use crate::host::walk::walk;

/// These files are not tests, even if a glob matches them.
const NEVER_TESTS: [&str; 2] = ["conftest.py", "__init__.py"];

/// The Python files in `folder` that `globs` match. Without globs, the files that are named like
/// tests.
///
/// The result is sorted. Its paths are relative to `root`, as are `folder` and `globs`.
pub fn script_files(root: &Path, folder: &str, globs: &[String]) -> Vec<String> {
    if globs.is_empty() {
        let files = files_in(root, &[folder]);
        return files
            .filter(|path| has_test_name(file_name(path)))
            .collect();
    }
    let globs: Vec<_> = globs
        .iter()
        .map(|glob| glob.trim_start_matches("./"))
        .collect();
    let patterns: Vec<_> = globs
        .iter()
        .filter_map(|glob| Pattern::new(glob).ok())
        .collect();
    // Walking the whole root would be slow, and each glob can match only under its fixed prefix.
    let folders = if folder == "." {
        globs
            .iter()
            .map(|glob| folder_before_wildcard(glob))
            .collect()
    } else {
        vec![folder]
    };
    files_in(root, &folders)
        .filter(|path| is_matching_script(path, &patterns))
        .collect()
}

/// Yields the files in sorted order, and each once even if the folders overlap.
fn files_in(root: &Path, folders: &[&str]) -> impl Iterator<Item = String> + use<> {
    let mut files = BTreeSet::new();
    for folder in folders {
        walk(root, folder, &mut files);
    }
    files.into_iter()
}

fn is_matching_script(path: &str, patterns: &[Pattern]) -> bool {
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    path.ends_with(".py")
        && !NEVER_TESTS.contains(&file_name(path))
        && patterns
            .iter()
            .any(|pattern| pattern.matches_with(path, options))
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Returns `a/b` for `a/b/test_*/c.py`, and `.` for `*.py`.
fn folder_before_wildcard(glob: &str) -> &str {
    let first_wildcard = glob.find(['*', '?', '[']).unwrap_or(glob.len());
    match glob[..first_wildcard].rsplit_once('/') {
        Some((folder, _)) => folder,
        None => ".",
    }
}
