//! Looks for test files.

use std::collections::BTreeSet;
use std::path::Path;

use super::files::is_environment;

const PASSED_OVER: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];

/// Adds the files in `folder`, as paths under `root`, without hidden ones and those of installed packages.
pub fn walk(root: &Path, folder: &str, files: &mut BTreeSet<String>) {
    for child in root.join(folder).read_dir().into_iter().flatten().flatten() {
        let name = child.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || PASSED_OVER.contains(&&*name) {
            continue;
        }
        let path = if folder == "." {
            name
        } else {
            format!("{folder}/{name}")
        };
        if !child.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.insert(path);
        } else if !is_environment(&child.path()) {
            walk(root, &path, files);
        }
    }
}
