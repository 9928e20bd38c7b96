//! Searches for the project file.

use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, Result};

/// The paths at which the project file may lie, relative to the project's root.
pub const PROJECT_FILE_PATHS: [&str; 2] = [IN_ROOT, IN_CI_FOLDER];
pub const IN_ROOT: &str = "ci-run.yml";
const IN_CI_FOLDER: &str = "ci/ci-run.yml";

/// A project file, and the root of the project that it describes.
pub struct ProjectFile {
    pub root: PathBuf,
    pub path: PathBuf,
}

/// Searches `start` and then each folder above it.
pub fn nearest_project_file(start: &Path) -> Result<Option<ProjectFile>> {
    for folder in start.ancestors() {
        if let Some(project_file) = project_file_in(folder)? {
            return Ok(Some(project_file));
        }
    }
    Ok(None)
}

fn project_file_in(folder: &Path) -> Result<Option<ProjectFile>> {
    let in_folder = if_present(folder.join(IN_ROOT));
    let in_ci_folder = if_present(folder.join(IN_CI_FOLDER));
    match (in_folder, in_ci_folder) {
        (Some(first), Some(second)) => {
            let message = format!(
                "two project files: {} and {}",
                first.display(),
                second.display()
            );
            Err(Diagnostic::new(message).help("keep one").into())
        }
        (Some(path), None) => Ok(Some(ProjectFile {
            root: root_of_file_in(folder).to_owned(),
            path,
        })),
        (None, Some(path)) => Ok(Some(ProjectFile {
            root: folder.to_owned(),
            path,
        })),
        (None, None) => {
            refuse_yaml_extension(folder)?;
            Ok(None)
        }
    }
}

/// The root for a project file that lies directly in `folder`.
///
/// A search that starts inside `ci/` must find the same root as one that starts above it, unless
/// the repository itself is named `ci`.
fn root_of_file_in(folder: &Path) -> &Path {
    if folder.ends_with("ci") && !folder.join(".git").exists() {
        folder.parent().unwrap_or(folder)
    } else {
        folder
    }
}

/// Fails on a `ci-run.yaml`, which would otherwise be ignored silently.
fn refuse_yaml_extension(folder: &Path) -> Result<()> {
    for path in PROJECT_FILE_PATHS {
        if let Some(file) = if_present(folder.join(path).with_extension("yaml")) {
            let message = format!("{} is not read: rename it to ci-run.yml", file.display());
            return Err(Error::input(message));
        }
    }
    Ok(())
}

/// A broken symlink counts as present, so that reading it reports an error.
fn if_present(file: PathBuf) -> Option<PathBuf> {
    file.symlink_metadata().is_ok().then_some(file)
}
