//! The project that a folder implies when it has no project file.

use std::path::{Path, PathBuf};

use super::pytest_files::PYTEST_FILES;
use crate::host::files::read_text;
use crate::project::config::{Config, RunnerKind, Suite};

const PYTHON_FILES: [&str; 4] = [
    "pyproject.toml",
    "setup.py",
    "conftest.py",
    "tests/conftest.py",
];

/// The nearest folder that looks like a project decides; Python wins where it is both.
pub fn project(start: &Path) -> (PathBuf, Config) {
    let is_python = |folder: &Path| {
        configures_pytest(folder) || PYTHON_FILES.iter().any(|name| holds(folder, name))
    };
    let nearest = start
        .ancestors()
        .find(|folder| is_python(folder) || holds(folder, "Cargo.toml"));
    if let Some(root) = nearest.filter(|folder| !is_python(folder)) {
        return (
            root.to_owned(),
            Config::implied(
                "cargo",
                Suite {
                    runner: RunnerKind::Nextest,
                    ..Suite::default()
                },
            ),
        );
    }
    (
        rootdir(start).to_owned(),
        Config::implied(
            "pytest",
            Suite {
                python: python(),
                ..Suite::default()
            },
        ),
    )
}

/// The rootdir that pytest chooses when it is run in `start` with no arguments.
fn rootdir(start: &Path) -> &Path {
    let with = |name| start.ancestors().find(|folder| holds(folder, name));
    let configured = start.ancestors().find(|folder| configures_pytest(folder));
    configured
        .or_else(|| with("pyproject.toml"))
        .or_else(|| with("setup.py"))
        .unwrap_or(start)
}

fn configures_pytest(folder: &Path) -> bool {
    PYTEST_FILES.iter().any(|(name, section)| {
        read_text(&folder.join(name)).is_ok_and(|text| text.contains(section))
    })
}

fn holds(folder: &Path, name: &str) -> bool {
    folder.join(name).is_file()
}

/// Whichever of the two names comes first on the PATH, so that an active environment wins.
pub fn python() -> String {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = |folder: PathBuf| {
        ["python3", "python"]
            .into_iter()
            .find(|name| holds(&folder, name))
    };
    std::env::split_paths(&path)
        .find_map(on_path)
        .unwrap_or("python3")
        .to_owned()
}
