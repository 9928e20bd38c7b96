//! Claims on paths, through which the runs on a machine take turns to write the same files.
//!
//! A claim is a locked file that holds the claimed path, so it ends when its holders exit.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};

use super::folder::{LockFolder, is_held};
use crate::error::Result;
use crate::host::debug_log::OrLog;

/// How long to wait before asking again for a path that someone else holds.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// Locked while claims are compared and made, so that two processes cannot both find a path free.
/// The name is hidden, which keeps it out of the list of claims.
const MUTEX_FILE: &str = ".mutex";

/// The right to write a path, until this is dropped.
pub struct PathClaim {
    file: File,
    location: PathBuf,
}

impl PathClaim {
    /// Claims `path`, unless a live claim of this kind is on a path for which `conflicts` holds.
    pub fn try_take(
        kind: &str,
        path: &str,
        conflicts: impl Fn(&str) -> bool,
    ) -> Result<Option<Self>> {
        let folder = LockFolder::open(kind)?;
        Self::try_take_in(&folder, path, conflicts).map_err(|cause| folder.fault(cause))
    }

    fn try_take_in(
        folder: &LockFolder,
        path: &str,
        conflicts: impl Fn(&str) -> bool,
    ) -> io::Result<Option<Self>> {
        let mutex = folder.open_permanent(MUTEX_FILE)?;
        mutex.lock()?;
        for name in folder.names()? {
            if claimed_path(folder, &name)?.is_some_and(|other| conflicts(&other)) {
                return Ok(None);
            }
        }
        let name = format!("{:032x}", fastrand::u128(..));
        Ok(Some(Self {
            file: folder.create_locked(&name, path.as_bytes())?,
            location: folder.path(&name),
        }))
    }

    /// Lets the processes that are started from now on inherit the claim. If this process is
    /// killed, the claim then lasts for as long as they can still write.
    pub fn share_with_children(&self) -> io::Result<()> {
        Ok(fcntl_setfd(&self.file, FdFlags::empty())?)
    }
}

impl Drop for PathClaim {
    fn drop(&mut self) {
        fs::remove_file(&self.location).or_log("remove a claim on a path");
    }
}

/// Returns `None` for a claim that has ended, and removes the file of one whose holder has died.
fn claimed_path(folder: &LockFolder, name: &str) -> io::Result<Option<String>> {
    // The holder may have removed its file since the folder was listed.
    let Ok(mut file) = folder.open_read_only(name) else {
        return Ok(None);
    };
    if !is_held(&file)? {
        fs::remove_file(folder.path(name)).or_log("remove a dead run's claim on a path");
        return Ok(None);
    }
    let mut path = String::new();
    file.read_to_string(&mut path)?;
    Ok(Some(path))
}
