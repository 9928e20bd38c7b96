//! Chooses the folder for a command's results, and prunes the old folders that ci-run chose.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::claim::Claim;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::files::display_relative;
use crate::host::random;
use crate::project::Project;

/// The subfolder of the state folder that holds the results of commands without `--out`.
const RUNS_FOLDER: &str = "runs";
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
/// A file that marks a folder which ci-run chose itself, and may therefore delete.
///
/// The file holds the folder's name, so a folder that the user has renamed or copied is kept.
const PRUNABLE_MARK: &str = ".ci-run-prunable";

/// Claims `out`, or else a new folder in the project's state folder.
pub fn claim_output(project: &Project, out: Option<&Path>) -> Result<Claim> {
    if let Some(out) = out {
        let claim = Claim::take(out)?;
        // Once the user has named a folder, it is theirs, even if ci-run first chose it.
        fs::remove_file(out.join(PRUNABLE_MARK)).or_log("remove the mark that allows pruning");
        return Ok(claim);
    }
    let folder = new_run_path(project)?;
    let mut claim = Claim::take(&folder)?;
    claim.add_file(PRUNABLE_MARK, &name_of(&folder))?;
    Ok(claim)
}

/// A path in the project's state folder that no other run has.
pub fn new_run_path(project: &Project) -> Result<PathBuf> {
    let state_folder = project.state_dir().map_err(|error| {
        Error::Machine(format!(
            "{}; give --out, or set CI_RUN_STATE_DIR",
            error.message()
        ))
    })?;
    let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    // The pid would not be unique, because containers that share a state folder often have the
    // same one.
    let random_digits = 100_000 + random::number() % 900_000;
    let name = format!("{now}-{random_digits}");
    let folder = state_folder.join(RUNS_FOLDER).join(name);
    let working_directory = std::env::current_dir().unwrap_or_default();
    Ok(display_relative(&folder, &working_directory).into())
}

/// Lets [`prune`] delete a folder that was moved to a `new_run_path`.
pub fn allow_pruning(folder: &Path) -> Result<()> {
    fs::write(folder.join(PRUNABLE_MARK), name_of(folder))
        .or_machine_fault(|| format!("write in {}", folder.display()))
}

/// Deletes the folders that ci-run chose itself and that are older than [`MAX_AGE`].
pub fn prune(state_folder: &Path) {
    let Ok(runs) = state_folder.join(RUNS_FOLDER).read_dir() else {
        return;
    };
    for run in runs.flatten() {
        let folder = run.path();
        let is_old = age_of(&run).is_some_and(|age| age > MAX_AGE);
        if is_old && is_prunable(&folder) {
            tracing::debug!(folder = %folder.display(), "pruning an old run");
            fs::remove_dir_all(&folder).or_log("remove an old run");
        }
    }
}

fn age_of(entry: &DirEntry) -> Option<Duration> {
    let modified = entry.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}

fn is_prunable(folder: &Path) -> bool {
    let marked_name = fs::read_to_string(folder.join(PRUNABLE_MARK));
    marked_name.is_ok_and(|name| name == name_of(folder))
}

fn name_of(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}
