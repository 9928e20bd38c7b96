//! Tells whether the process that owns a task is still alive.
//!
//! Each process of the bot holds a lock on a file that bears its random name. The kernel releases
//! the lock however the process dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use crate::bot::state_folder::StateFolder;
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::random;

/// This process as the owner of tasks. It counts as alive until this value is dropped.
pub struct Owner {
    /// The name that the process's tasks store.
    pub name: String,
    path: PathBuf,
    _lock: File,
}

impl Owner {
    pub fn register(folder: &StateFolder) -> io::Result<Self> {
        let name = random::token();
        let path = folder.owners().join(&name);
        let file = File::create(&path)?;
        file.lock()?;
        Ok(Self {
            name,
            path,
            _lock: file,
        })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        fs::remove_file(&self.path).or_log("remove this process's owner file");
    }
}

/// Whether the named process is alive. A file that cannot be read is an error, because taking a
/// live owner for dead would run its tasks twice.
pub fn is_alive(folder: &StateFolder, name: &str) -> Result<bool> {
    let path = folder.owners().join(name);
    let reading = || format!("read {}", path.display());
    let file = match File::open(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
        result => result.or_machine_fault(reading)?,
    };
    match file.try_lock() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(cause) => Err(cause).or_machine_fault(reading),
    }
}

/// Removes the file that a dead process has left behind.
pub fn forget_dead(folder: &StateFolder, name: &str) {
    fs::remove_file(folder.owners().join(name)).or_log("remove a dead process's owner file");
}
