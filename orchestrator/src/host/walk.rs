//! Looks for test files.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::files::is_python_environment;

/// Folders that hold caches or installed packages.
const SKIPPED_FOLDERS: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];

/// Adds the files in `folder`, as paths under `root`, without hidden ones and those of installed
/// packages.
pub fn walk(root: &Path, folder: &str, files: &mut BTreeSet<String>) {
    let start = root.join(folder);
    let entries = WalkDir::new(&start)
        .min_depth(1)
        .into_iter()
        .filter_entry(may_hold_tests);
    for entry in entries.flatten() {
        if entry.file_type().is_dir() {
            continue;
        }
        let relative = entry.path().strip_prefix(&start).unwrap_or(entry.path());
        let relative = relative.to_string_lossy();
        if folder == "." {
            files.insert(relative.into_owned());
        } else {
            files.insert(format!("{folder}/{relative}"));
        }
    }
}

/// Whether the file or folder is neither hidden, nor a cache, nor installed.
pub fn may_hold_tests(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_skipped = name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name);
    let is_installed = entry.file_type().is_dir() && is_python_environment(entry.path());
    !is_skipped && !is_installed
}
