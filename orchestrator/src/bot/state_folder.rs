//! The layout and the permissions of the bot's folder for one repository.
//!
//! ```text
//! private/              only the bot's user can enter it
//!   queue.db
//!   mirror.git/
//!   owners/NAME         a lock file for each live process of the bot
//!   run-ID-RANDOM.log   a pipeline's output
//! work/pr-NUMBER/       shared with the wrapper's user, through the folder's group
//!   state/              the state of this pull request's pipelines
//!   run-ID-RANDOM/
//!     checkout/  results/
//! ```

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::rules::task::Task;
use crate::error::{OrMachineFault, Result};

/// Only the bot's user has access.
pub const PRIVATE_MODE: u32 = 0o700;
/// The group may write, and the setgid bit passes the group on to whatever is created inside.
const SHARED_MODE: u32 = 0o2775;
/// Only an entry's owner may remove or rename it.
const STICKY_BIT: u32 = 0o1000;

/// The bot's folder for one repository, which need not exist yet.
pub struct StateFolder(pub PathBuf);

impl StateFolder {
    /// Creates the folder and its private part, and returns it under its canonical path.
    pub fn create(&self) -> io::Result<Self> {
        fs::create_dir_all(&self.0)?;
        DirBuilder::new()
            .recursive(true)
            .mode(PRIVATE_MODE)
            .create(self.owners())?;
        Ok(Self(self.0.canonicalize()?))
    }

    /// The folder for everything that a pull request's code must not read or change.
    pub fn private(&self) -> PathBuf {
        self.0.join("private")
    }

    pub fn queue(&self) -> PathBuf {
        self.private().join("queue.db")
    }

    pub fn mirror(&self) -> PathBuf {
        self.private().join("mirror.git")
    }

    pub fn owners(&self) -> PathBuf {
        self.private().join("owners")
    }

    /// The log is private because the bot may quote it in a reply. In a shared folder, the pull
    /// request's code could replace it with a link to one of the bot's secrets.
    pub fn run_log(&self, task: &Task) -> PathBuf {
        self.private().join(format!("{}.log", task.run_name()))
    }

    pub fn pull_request(&self, pr: u64) -> PathBuf {
        self.0.join(format!("work/pr-{pr}"))
    }

    /// The `CI_RUN_STATE_DIR` of a pull request's pipelines. Each pull request has a separate one,
    /// so that it cannot supply the passes that another reuses.
    pub fn pipeline_state(&self, pr: u64) -> PathBuf {
        self.pull_request(pr).join("state")
    }

    pub fn run(&self, task: &Task) -> PathBuf {
        self.pull_request(task.request.pr).join(task.run_name())
    }

    pub fn run_checkout(&self, task: &Task) -> PathBuf {
        self.run(task).join("checkout")
    }

    pub fn run_results(&self, task: &Task) -> PathBuf {
        self.run(task).join("results")
    }
}

/// Lets the folder's group, and so the wrapper's user, write in the folder.
pub fn share_with_group(folder: &Path) -> Result<()> {
    set_shared_mode(folder, SHARED_MODE)
}

/// Like [`share_with_group`], but the group cannot remove or rename the bot's entries. A pull
/// request's code thus cannot swap a run's folder for a link, and redirect what the bot writes.
pub fn share_with_sticky_bit(folder: &Path) -> Result<()> {
    set_shared_mode(folder, SHARED_MODE | STICKY_BIT)
}

fn set_shared_mode(folder: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(mode))
        .or_machine_fault(|| format!("share {}", folder.display()))
}

/// Waits for an exclusive lock on a folder. The lock lasts until the returned file is dropped.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock()?;
    Ok(file)
}
