//! pytest's default rules for finding its settings and its test files.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::host::files::is_environment;

/// The files that settle pytest's rootdir, and the section that each must hold for that.
pub const PYTEST_FILES: [(&str, &str); 7] = [
    ("pytest.toml", ""),
    (".pytest.toml", ""),
    ("pytest.ini", ""),
    (".pytest.ini", ""),
    ("pyproject.toml", "[tool.pytest"),
    ("tox.ini", "[pytest]"),
    ("setup.cfg", "[tool:pytest]"),
];

/// pytest's default `norecursedirs`, apart from its patterns.
const PASSED_OVER: [&str; 8] = [
    "_darcs",
    "build",
    "CVS",
    "dist",
    "node_modules",
    "venv",
    "{arch}",
    "__pycache__",
];

/// The files that pytest takes by default, outside the folders to `avoid`.
pub fn tests(folder: &Path, avoid: fn(&Path) -> bool) -> impl Iterator<Item = PathBuf> + use<> {
    python_files(folder, avoid)
        .into_iter()
        .filter(|file| is_test_file(file))
}

/// In the order of their paths.
pub fn python_files(folder: &Path, avoid: fn(&Path) -> bool) -> Vec<PathBuf> {
    let is_open = |one: &DirEntry| {
        !one.file_type().is_dir() || !is_passed_over(one.path()) && !avoid(one.path())
    };
    let all = WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_open)
        .flatten();
    let files = all
        .filter(|one| !one.file_type().is_dir())
        .map(DirEntry::into_path);
    files
        .filter(|file| file.extension().is_some_and(|extension| extension == "py"))
        .collect()
}

/// Whether pytest, by default, stays out of this folder.
fn is_passed_over(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || name.ends_with(".egg")
        || PASSED_OVER.contains(&&*name)
        || is_environment(folder)
}

fn is_test_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
}
