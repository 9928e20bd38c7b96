//! pytest's default rules for finding its settings and its test files.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::host::files::is_python_environment;

/// A file that may hold pytest's settings.
pub struct ConfigFile {
    pub name: &'static str,
    /// The file counts only if it contains this text.
    pub required_section: &'static str,
}

impl ConfigFile {
    const fn new(name: &'static str, required_section: &'static str) -> Self {
        Self {
            name,
            required_section,
        }
    }
}

/// The files that determine pytest's rootdir.
pub const PYTEST_CONFIG_FILES: [ConfigFile; 7] = [
    ConfigFile::new("pytest.toml", ""),
    ConfigFile::new(".pytest.toml", ""),
    ConfigFile::new("pytest.ini", ""),
    ConfigFile::new(".pytest.ini", ""),
    ConfigFile::new("pyproject.toml", "[tool.pytest"),
    ConfigFile::new("tox.ini", "[pytest]"),
    ConfigFile::new("setup.cfg", "[tool:pytest]"),
];

/// The literal names in pytest's default `norecursedirs`. [`pytest_skips_folder`] adds its
/// patterns.
const SKIPPED_FOLDERS: [&str; 8] = [
    "_darcs",
    "build",
    "CVS",
    "dist",
    "node_modules",
    "venv",
    "{arch}",
    "__pycache__",
];

/// The files under `folder` that pytest collects by default, except in excluded subfolders.
pub fn default_test_files(
    folder: &Path,
    is_excluded: fn(&Path) -> bool,
) -> impl Iterator<Item = PathBuf> + use<> {
    python_files(folder, is_excluded)
        .into_iter()
        .filter(|file| is_test_file(file))
}

/// The `.py` files under `folder`, sorted by path, except in subfolders that are excluded or that
/// pytest skips.
pub fn python_files(folder: &Path, is_excluded: fn(&Path) -> bool) -> Vec<PathBuf> {
    let is_skipped_folder = |entry: &DirEntry| {
        entry.file_type().is_dir()
            && (pytest_skips_folder(entry.path()) || is_excluded(entry.path()))
    };
    let entries = WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_skipped_folder(entry));
    entries
        .flatten()
        .filter(|entry| !entry.file_type().is_dir())
        .map(DirEntry::into_path)
        .filter(|file| file.extension().is_some_and(|extension| extension == "py"))
        .collect()
}

fn pytest_skips_folder(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || name.ends_with(".egg")
        || SKIPPED_FOLDERS.contains(&&*name)
        || is_python_environment(folder)
}

fn is_test_file(file: &Path) -> bool {
    has_test_name(&file.file_name().unwrap_or_default().to_string_lossy())
}

/// Whether the name matches pytest's default `python_files`, which is `test_*.py` and `*_test.py`.
pub fn has_test_name(file_name: &str) -> bool {
    file_name
        .strip_suffix(".py")
        .is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
}
