//! Infers the root and the settings of a project that has no project file.

use std::path::{Path, PathBuf};

use super::pytest_files::PYTEST_CONFIG_FILES;
use crate::host::files::read_text;
use crate::project::config::{Config, RunnerKind, Suite};

/// Any of these files marks a folder as a Python project.
const PYTHON_PROJECT_FILES: [&str; 4] = [
    "pyproject.toml",
    "setup.py",
    "conftest.py",
    "tests/conftest.py",
];

/// The root of the project that `start` lies in, and settings with one pytest or nextest suite.
pub fn implied_project(start: &Path) -> (PathBuf, Config) {
    if let Some(root) = cargo_root(start) {
        let suite = Suite {
            runner: RunnerKind::Nextest,
            ..Suite::default()
        };
        return (root.to_owned(), Config::implied("cargo", suite));
    }
    let suite = Suite {
        python: python_command(),
        ..Suite::default()
    };
    (
        pytest_rootdir(start).to_owned(),
        Config::implied("pytest", suite),
    )
}

/// The nearest folder that looks like a project, if it is a Cargo project. A folder that looks like
/// both kinds counts as a Python project.
pub fn cargo_root(start: &Path) -> Option<&Path> {
    for folder in start.ancestors() {
        if is_python_project(folder) {
            return None;
        }
        if has_file(folder, "Cargo.toml") {
            return Some(folder);
        }
    }
    None
}

/// The rootdir that pytest chooses when it is run in `start` with no arguments.
pub fn pytest_rootdir(start: &Path) -> &Path {
    let nearest_with = |name| start.ancestors().find(|folder| has_file(folder, name));
    let nearest_configured = start.ancestors().find(|folder| configures_pytest(folder));
    nearest_configured
        .or_else(|| nearest_with("pyproject.toml"))
        .or_else(|| nearest_with("setup.py"))
        .unwrap_or(start)
}

/// `python3` or `python`, whichever comes first on `PATH`, so that an active environment wins.
pub fn python_command() -> String {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    for folder in std::env::split_paths(&search_path) {
        for name in ["python3", "python"] {
            if has_file(&folder, name) {
                return name.to_owned();
            }
        }
    }
    "python3".to_owned()
}

fn is_python_project(folder: &Path) -> bool {
    configures_pytest(folder)
        || PYTHON_PROJECT_FILES
            .iter()
            .any(|name| has_file(folder, name))
}

fn configures_pytest(folder: &Path) -> bool {
    PYTEST_CONFIG_FILES.iter().any(|file| {
        read_text(&folder.join(file.name)).is_ok_and(|text| text.contains(file.required_section))
    })
}

fn has_file(folder: &Path, name: &str) -> bool {
    folder.join(name).is_file()
}
