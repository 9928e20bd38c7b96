//! The files of a script suite.

use std::collections::BTreeSet;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use crate::host::walk::walk;

const NEVER_TESTS: [&str; 2] = ["conftest.py", "__init__.py"];

/// The Python files in `folder` that `globs` match, or with no globs those named as tests. Sorted paths under `root`.
pub fn script_files(root: &Path, folder: &str, globs: &[String]) -> Vec<String> {
    let globs: Vec<_> = globs
        .iter()
        .map(|glob| glob.trim_start_matches("./"))
        .collect();
    let patterns: Vec<_> = globs
        .iter()
        .filter_map(|glob| Pattern::new(glob).ok())
        .collect();
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    let is_test = |path: &str| match path
        .rsplit('/')
        .next()
        .and_then(|name| Some((name, name.strip_suffix(".py")?)))
    {
        Some((_, stem)) if globs.is_empty() => stem.starts_with("test_") || stem.ends_with("_test"),
        Some((name, _)) => {
            !NEVER_TESTS.contains(&name)
                && patterns.iter().any(|one| one.matches_with(path, options))
        }
        None => false,
    };
    let starts = if folder == "." && !globs.is_empty() {
        globs.iter().map(|glob| fixed_part(glob)).collect()
    } else {
        vec![folder]
    };
    let mut files = BTreeSet::new();
    starts
        .into_iter()
        .for_each(|start| walk(root, start, &mut files));
    files.into_iter().filter(|path| is_test(path)).collect()
}

/// The folders of a glob that come before its first wildcard.
fn fixed_part(glob: &str) -> &str {
    glob[..glob.find(['*', '?', '[']).unwrap_or(glob.len())]
        .rsplit_once('/')
        .map_or(".", |(folder, _)| folder)
}
