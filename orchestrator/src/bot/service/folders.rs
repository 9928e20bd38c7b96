//! The folders and logs of runs. Only what the queue records as a run's own is ever removed.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::launch::without_secrets;
use super::{Service, private};
use crate::bot::rules::task::{State, Task};
use crate::error::{OrMachine, Result};

/// A pull request's results and passes go when it has had no run for this long.
const KEPT: Duration = Duration::from_secs(14 * 24 * 3600);

impl Service<'_> {
    pub fn run_folder(&self, task: &Task) -> PathBuf {
        self.pr_folder(task.request.pr).join(task.run_name())
    }

    pub fn run_log(&self, task: &Task) -> PathBuf {
        private(&self.folder).join(format!("{}.log", task.run_name()))
    }

    /// The `CI_RUN_STATE_DIR` of a pull request's pipelines. One pull request must not supply another's passes.
    pub fn pipeline_state(&self, pr: u64) -> PathBuf {
        self.pr_folder(pr).join("state")
    }

    pub fn pr_folder(&self, pr: u64) -> PathBuf {
        self.folder.join(format!("work/pr-{pr}"))
    }

    pub fn prune(&self, wrapper: &[String]) -> Result<()> {
        for pr in self.queue.change(|queue| queue.prs())? {
            if !is_expired(&self.pr_folder(pr)) {
                continue;
            }
            let mut runs = self.queue.change(|queue| queue.of_pr(pr))?;
            if runs.iter().any(|task| task.state != State::Done) {
                continue;
            }
            runs.retain(|task| task.run.as_ref().is_some_and(|run| run.starts > 0));
            if runs.is_empty() {
                continue;
            }
            for task in &runs {
                remove(wrapper, &self.run_folder(task));
                fs::remove_file(self.run_log(task)).ok();
            }
            remove(wrapper, &self.pipeline_state(pr));
            // This fails, as it should, if somebody has put anything else there.
            fs::remove_dir(self.pr_folder(pr)).ok();
        }
        Ok(())
    }
}

/// False for a link, and where the age cannot be read.
fn is_expired(folder: &Path) -> bool {
    let about = folder.symlink_metadata().ok().filter(fs::Metadata::is_dir);
    about
        .and_then(|about| about.modified().ok()?.elapsed().ok())
        .is_some_and(|age| age > KEPT)
}

/// Lets the folder's group write in it, and inherit to what is made there. With `is_guarded`, the group cannot
/// replace what the bot has put there.
pub fn share(folder: &Path, is_guarded: bool) -> Result<()> {
    fs::set_permissions(
        folder,
        Permissions::from_mode(if is_guarded { 0o3775 } else { 0o2775 }),
    )
    .or_machine(|| format!("share {}", folder.display()))
}

/// What the wrapper's user has made, only that user may be able to remove.
pub fn remove(wrapper: &[String], folder: &Path) {
    let is_gone = fs::remove_dir_all(folder).is_ok() || !folder.exists();
    if let Some((program, args)) = wrapper.split_first().filter(|_| !is_gone) {
        let args = args.iter().map(OsString::from).chain([
            "rm".into(),
            "-rf".into(),
            "--".into(),
            folder.into(),
        ]);
        duct::cmd(program, args)
            .full_env(without_secrets())
            .stdin_null()
            .stdout_null()
            .stderr_null()
            .run()
            .ok();
        fs::remove_dir_all(folder).ok();
    }
}
