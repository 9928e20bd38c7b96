//! The file lock that keeps two commands from writing to one folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::contents::has_signature;
use crate::results::run_folder::RunFolder;

/// How often to retry when the work folder vanishes while the lock file is being created.
const RETRIES: u32 = 3;

/// The hidden subfolder of a claimed folder that holds the lock file and the earlier results.
pub fn work_folder(claimed: &Path) -> PathBuf {
    claimed.join(".ci-run-claim")
}

/// The lock is on a file, because NFS cannot lock a folder.
pub fn lock_file(claimed: &Path) -> PathBuf {
    work_folder(claimed).join("lock")
}

/// Creates `folder` if needed, and locks it. Returns `None` if another process holds the lock.
pub fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    let mut retries_left = RETRIES;
    loop {
        let file = match create_lock_file(folder) {
            Ok(file) => file,
            // The previous holder is removing the work folder right now.
            Err(cause) if cause.kind() == ErrorKind::NotFound && retries_left > 0 => {
                retries_left -= 1;
                continue;
            }
            Err(cause) => return Err(cause),
        };
        match file.try_lock() {
            Ok(()) => {
                // If the previous holder has deleted the file since we opened it, the lock keeps
                // nobody out, so we start again.
                let is_deleted = file.metadata()?.nlink() == 0;
                if !is_deleted {
                    return Ok(Some(file));
                }
            }
            Err(TryLockError::WouldBlock) => return Ok(None),
            // A file system that does not support locks must still be able to hold results.
            Err(TryLockError::Error(cause)) => {
                tracing::debug!(folder = %folder.display(), %cause, "continuing without a lock");
                return Ok(Some(file));
            }
        }
    }
}

fn create_lock_file(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(work_folder(folder))?;
    File::create(lock_file(folder))
}

/// The parent of `folder`, if a running command holds it and has `folder` as a stage or a part.
pub fn locked_parent(folder: &Path) -> Option<&Path> {
    let parent = folder.parent()?;
    let is_stage =
        has_signature(&RunFolder(parent).pipeline()) && has_signature(&RunFolder(folder).plan());
    let is_part = RunFolder::part_number(folder).is_some();
    if !is_stage && !is_part {
        return None;
    }
    let file = File::open(lock_file(parent)).ok()?;
    let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    is_locked.then_some(parent)
}
