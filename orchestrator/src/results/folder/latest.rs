//! The argument `latest`, which stands for the folder of the project's last run or pipeline.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use crate::error::{Error, Result};
use crate::host::debug_log::OrLog;
use crate::host::files::display_relative;
use crate::host::streams::eprint_line;
use crate::project::Project;

const LATEST_ARGUMENT: &str = "latest";

/// A symbolic link in the state folder that points at the last results of one kind.
struct Link {
    file_name: &'static str,
    /// What messages call the results.
    noun: &'static str,
}

const LATEST_RUN: Link = Link {
    file_name: "latest",
    noun: "run",
};
const LATEST_PIPELINE: Link = Link {
    file_name: "latest-pipeline",
    noun: "pipeline",
};

pub fn make_latest(project: &Project, folder: &Path) {
    LATEST_RUN.point_at(project, folder);
}

pub fn make_latest_pipeline(project: &Project, folder: &Path) {
    LATEST_PIPELINE.point_at(project, folder);
}

/// The folder of the run that an argument names, which is either a path or `latest`.
pub fn resolve_run(project: &Project, argument: &Path) -> Result<PathBuf> {
    LATEST_RUN.resolve(project, argument)
}

/// The folder of the pipeline that an argument names, which is either a path or `latest`.
pub fn resolve_pipeline(project: &Project, argument: &Path) -> Result<PathBuf> {
    LATEST_PIPELINE.resolve(project, argument)
}

/// Like `resolve_run`, but `latest` is the last pipeline if that is newer than the last run.
pub fn resolve_run_or_pipeline(project: &Project, argument: &Path) -> Result<PathBuf> {
    // A link that does not exist gives `None`, which is less than any time.
    if is_latest(argument) && LATEST_PIPELINE.modified(project) > LATEST_RUN.modified(project) {
        LATEST_PIPELINE.resolve(project, argument)
    } else {
        LATEST_RUN.resolve(project, argument)
    }
}

/// Whether the argument is `latest`, and not a path.
pub fn is_latest(argument: &Path) -> bool {
    argument == Path::new(LATEST_ARGUMENT)
}

impl Link {
    /// A failure here, as in a read-only checkout, only means that `latest` will not work.
    fn point_at(&self, project: &Project, folder: &Path) {
        if let Ok(state_folder) = project.state_dir() {
            self.replace_atomically(&state_folder, folder)
                .or_log("update the link to the latest results");
        }
    }

    fn replace_atomically(&self, state_folder: &Path, folder: &Path) -> io::Result<()> {
        let target = folder.canonicalize()?;
        let link = state_folder.join(self.file_name);
        let is_users_file = link
            .symlink_metadata()
            .is_ok_and(|metadata| !metadata.is_symlink());
        if is_users_file {
            return Ok(());
        }
        let temporary = state_folder.join(format!("{}.{}", self.file_name, std::process::id()));
        // A relative link still works after the checkout has been moved.
        let within_state_folder = target.strip_prefix(state_folder.canonicalize()?);
        symlink(within_state_folder.unwrap_or(&target), &temporary)?;
        fs::rename(&temporary, link)
    }

    fn modified(&self, project: &Project) -> Option<SystemTime> {
        let link = project.state_dir().ok()?.join(self.file_name);
        link.symlink_metadata().ok()?.modified().ok()
    }

    /// Follows the link if `argument` is `latest`, and says on stderr where it led.
    fn resolve(&self, project: &Project, argument: &Path) -> Result<PathBuf> {
        if !is_latest(argument) {
            return Ok(argument.to_owned());
        }
        let noun = self.noun;
        let link = project.state_dir()?.join(self.file_name);
        let folder = link
            .canonicalize()
            .map_err(|_| Error::input(format!("there is no `latest` {noun} here yet")))?;
        eprint_line(&format!(
            "the latest {noun} is {}",
            display_relative(&folder, &project.root)
        ));
        Ok(folder)
    }
}
