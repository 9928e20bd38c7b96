//! Removes the folders and logs of runs.
//!
//! Only paths that the queue records for a run are removed. The state folder may hold other
//! people's files, so nothing is ever removed because of its name or age alone.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::Duration;

use super::context::Service;
use crate::bot::rules::task::{Task, TaskState};
use crate::bot::secrets::environment_without_secrets;
use crate::error::Result;
use crate::host::debug_log::OrLog;

/// A pull request's results and reusable passes are removed when it has had no run for this long.
const RETENTION: Duration = Duration::from_secs(14 * 24 * 3600);

/// Removes the files of all pull requests that have had no recent run.
pub fn remove_expired_runs(service: &Service, wrapper: &[String]) -> Result<()> {
    let folder = &service.folder;
    for pr in service.queue.transaction(|queue| queue.pr_numbers())? {
        if !is_expired(&folder.pull_request(pr)) {
            continue;
        }
        let tasks = service.queue.transaction(|queue| queue.tasks_of_pr(pr))?;
        if tasks.iter().any(|task| task.state != TaskState::Done) {
            continue;
        }
        // If no run has ever started, then the bot did not create the pull request's folder.
        let started_runs: Vec<_> = tasks.iter().filter(|task| has_started(task)).collect();
        if started_runs.is_empty() {
            continue;
        }

        tracing::debug!(pr, "removing the expired runs of a pull request");
        for task in started_runs {
            remove_shared_folder(&folder.run(task), wrapper);
            fs::remove_file(folder.run_log(task)).or_log("remove an expired run's log");
        }
        remove_shared_folder(&folder.pipeline_state(pr), wrapper);
        // This fails, as it should, if somebody has put anything else in the folder.
        fs::remove_dir(folder.pull_request(pr)).or_log("remove a pull request's folder");
    }
    Ok(())
}

fn has_started(task: &Task) -> bool {
    task.run.as_ref().is_some_and(|run| run.start_count > 0)
}

/// A symbolic link never expires, so that nothing is removed from the folder that it points to.
/// Neither does a folder whose age cannot be read.
fn is_expired(folder: &Path) -> bool {
    let Ok(metadata) = folder.symlink_metadata() else {
        return false;
    };
    let Ok(modified) = metadata.modified() else {
        return false;
    };
    metadata.is_dir() && modified.elapsed().is_ok_and(|age| age > RETENTION)
}

/// Removes a folder in which a pipeline has written, as far as that is possible.
///
/// Only the wrapper's user may be able to remove what that user has created. If the bot cannot
/// remove the folder, it therefore runs `rm` behind the wrapper, and then tries again.
pub fn remove_shared_folder(folder: &Path, wrapper: &[String]) {
    if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
        return;
    }
    let Some((program, wrapper_args)) = wrapper.split_first() else {
        tracing::debug!(?folder, "cannot remove a run's folder");
        return;
    };
    let mut args: Vec<_> = wrapper_args.iter().map(OsString::from).collect();
    args.extend(["rm", "-rf", "--"].map(OsString::from));
    args.push(folder.into());
    // A pull request's code runs as the wrapper's user too, and could read this environment.
    duct::cmd(program, args)
        .full_env(environment_without_secrets())
        .stdin_null()
        .stdout_null()
        .stderr_null()
        .run()
        .or_log("remove a run's folder as the wrapper's user");
    fs::remove_dir_all(folder).or_log("remove the rest of a run's folder");
}
