//! Expands the globs of entries and waivers.

use std::path::Path;

use walkdir::WalkDir;

use crate::host::walk::may_hold_tests;
use crate::project::syntax::glob::PathGlob;

/// The files and folders under `root` that match, as sorted paths from `root`.
pub fn expand_glob(root: &Path, glob: &PathGlob) -> Vec<String> {
    let base = root.join(glob.base_folder());
    let walk = WalkDir::new(&base).min_depth(1).sort_by_file_name();
    // As in a shell, `**` follows no links. It also stays out of installed packages.
    let walk = match glob.depth() {
        Some(depth) => walk.max_depth(depth).follow_links(true),
        None => walk,
    };
    let entries = walk.into_iter().filter_entry(|entry| match glob.depth() {
        Some(_) => entry.file_name() != "__pycache__",
        None => may_hold_tests(entry),
    });

    let mut matches = Vec::new();
    for entry in entries.flatten() {
        let below_base = entry.path().strip_prefix(&base).ok();
        let Some(below_base) = below_base.and_then(Path::to_str) else {
            continue;
        };
        let path = format!("{}{below_base}", glob.base_folder());
        if glob.matches_file(&path) || (glob.matches_folder(&path) && entry.path().is_dir()) {
            matches.push(path);
        }
    }
    matches
}
