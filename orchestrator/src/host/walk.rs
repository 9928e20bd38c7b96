//! Looks for test files.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::files::is_environment;

const PASSED_OVER: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];

/// Adds the files in `folder`, as paths under `root`, without hidden ones and those of installed packages.
pub fn walk(root: &Path, folder: &str, files: &mut BTreeSet<String>) {
    let start = root.join(folder);
    let entries = WalkDir::new(&start)
        .min_depth(1)
        .into_iter()
        .filter_entry(may_hold_tests);
    for entry in entries
        .flatten()
        .filter(|entry| !entry.file_type().is_dir())
    {
        let inside = entry
            .path()
            .strip_prefix(&start)
            .unwrap_or(entry.path())
            .to_string_lossy();
        files.insert(if folder == "." {
            inside.into_owned()
        } else {
            format!("{folder}/{inside}")
        });
    }
}

fn may_hold_tests(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_passed_over = name.starts_with('.') || PASSED_OVER.contains(&&*name);
    let is_installed = entry.file_type().is_dir() && is_environment(entry.path());
    !is_passed_over && !is_installed
}
