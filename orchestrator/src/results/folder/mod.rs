//! The folder that a run, a merge or a pipeline writes to.

pub mod artifact_names;
mod claim;
mod contents;
pub mod gather;
mod latest;
pub mod pipeline_files;
pub mod plan_file;
pub mod report_file;

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::journal::file::part_number;
use super::run_folder::RunFolder;
use crate::error::{Error, OrMachine, Result};
use crate::host::files::shown;
use crate::host::random;
use crate::project::Project;

pub use claim::Claim;
pub use contents::Contents;
pub use latest::{
    earlier, earlier_pipeline, earlier_run_or_pipeline, make_latest, make_latest_pipeline,
};

const KEPT: Duration = Duration::from_secs(30 * 24 * 3600);
/// A file in a folder that ci-run chose itself. It holds the folder's name, so a renamed or copied folder is the user's.
const PRUNABLE_MARK: &str = ".ci-run-prunable";

/// Takes `out`, or a new folder in the project's state folder.
pub fn claim(project: &Project, out: Option<&Path>) -> Result<Claim> {
    if let Some(out) = out {
        let claim = Claim::take(out)?;
        fs::remove_file(out.join(PRUNABLE_MARK)).ok();
        return Ok(claim);
    }
    let folder = new_path(project)?;
    let mut claim = Claim::take(&folder)?;
    claim.add_file(PRUNABLE_MARK, &name_of(&folder))?;
    Ok(claim)
}

/// A path in the project's state folder that no other run has.
pub fn new_path(project: &Project) -> Result<PathBuf> {
    let advise = |error: Error| {
        Error::Machine(format!(
            "{}; give --out, or set CI_RUN_STATE_DIR",
            error.message()
        ))
    };
    let runs = project.state_dir().map_err(advise)?.join("runs");
    let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    // Containers that share a state folder may well have the same pid.
    let folder = runs.join(format!("{now}-{}", 100_000 + random::number() % 900_000));
    Ok(shown(&folder, &std::env::current_dir().unwrap_or_default()).into())
}

/// For a folder that was moved to a [`new_path`].
pub fn allow_pruning(folder: &Path) -> Result<()> {
    fs::write(folder.join(PRUNABLE_MARK), name_of(folder))
        .or_machine(|| format!("write in {}", folder.display()))
}

/// Removes the old ones of the folders that ci-run chose itself.
pub fn prune(state: &Path) {
    let is_old =
        |run: &DirEntry| Some(run.metadata().ok()?.modified().ok()?.elapsed().ok()? > KEPT);
    let is_marked = |run: &Path| {
        fs::read_to_string(run.join(PRUNABLE_MARK)).is_ok_and(|name| name == name_of(run))
    };
    for run in state
        .join("runs")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
    {
        if is_old(&run) == Some(true) && is_marked(&run.path()) {
            fs::remove_dir_all(run.path()).ok();
        }
    }
}

fn name_of(folder: &Path) -> String {
    folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

pub fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).or_machine(|| format!("create {}", folder.display()))
}

/// For a part whose worker starts before there is a plan. Returns its folder, which is absolute.
pub fn create_part(out: &Path, part: usize) -> Result<PathBuf> {
    let folder = RunFolder(out).part(part);
    // The journal marks the folder as ours, should this run be killed.
    let created =
        fs::create_dir(&folder).and_then(|()| fs::write(folder.join(RunFolder::JOURNAL), ""));
    created
        .and_then(|()| folder.canonicalize())
        .or_machine(|| format!("write in {}", out.display()))
}

/// Removes what [`create_part`] made for these parts.
pub fn remove_parts(out: &Path, is_unwanted: impl Fn(usize) -> bool) -> Result<()> {
    let children = out
        .read_dir()
        .or_machine(|| format!("read {}", out.display()))?;
    for part in children
        .flatten()
        .map(|child| child.path())
        .filter(|path| part_number(path).is_some_and(&is_unwanted))
    {
        fs::remove_dir_all(&part).or_machine(|| format!("remove {}", part.display()))?;
    }
    Ok(())
}
