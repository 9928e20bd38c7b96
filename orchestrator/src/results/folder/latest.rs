//! The word `latest`, which stands for the folder of the last run or pipeline.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::host::files::shown;
use crate::host::streams::say;
use crate::project::Project;

/// Links in the state folder.
const LATEST: &str = "latest";
const LATEST_PIPELINE: &str = "latest-pipeline";

pub fn make_latest(project: &Project, folder: &Path) {
    link(project, LATEST, folder);
}

pub fn make_latest_pipeline(project: &Project, folder: &Path) {
    link(project, LATEST_PIPELINE, folder);
}

fn link(project: &Project, name: &str, folder: &Path) {
    // A checkout may be read-only, or the user may have a file of that name. Then only `latest` is lost.
    if let (Ok(state), Ok(target)) = (project.state_dir(), folder.canonicalize())
        && !state
            .join(name)
            .symlink_metadata()
            .is_ok_and(|about| !about.is_symlink())
    {
        let draft = state.join(format!("{name}.{}", std::process::id()));
        std::os::unix::fs::symlink(target, &draft)
            .and_then(|()| std::fs::rename(&draft, state.join(name)))
            .ok();
    }
}

/// The folder of an earlier run; the word `latest` is the last one of this project.
pub fn earlier(project: &Project, given: &Path) -> Result<PathBuf> {
    follow(project, given, LATEST, "run")
}

pub fn earlier_pipeline(project: &Project, given: &Path) -> Result<PathBuf> {
    follow(project, given, LATEST_PIPELINE, "pipeline")
}

/// As [`earlier`], where a pipeline will do too.
pub fn earlier_run_or_pipeline(project: &Project, given: &Path) -> Result<PathBuf> {
    let made = |link| {
        project
            .state_dir()
            .ok()?
            .join(link)
            .symlink_metadata()
            .ok()?
            .modified()
            .ok()
    };
    let is_pipeline = given == Path::new(LATEST) && made(LATEST_PIPELINE) > made(LATEST);
    if is_pipeline {
        earlier_pipeline(project, given)
    } else {
        earlier(project, given)
    }
}

fn follow(project: &Project, given: &Path, link: &str, what: &str) -> Result<PathBuf> {
    if given != Path::new(LATEST) {
        return Ok(given.to_owned());
    }
    let found = project.state_dir()?.join(link).canonicalize();
    let folder =
        found.map_err(|_| Error::input(format!("there is no `latest` {what} here yet")))?;
    say(&format!(
        "the latest {what} is {}",
        shown(&folder, &project.root)
    ));
    Ok(folder)
}
