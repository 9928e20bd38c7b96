//! Files that exist only to be locked. A lock lasts until its file is dropped or its process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

/// Opens a lock file without locking it. The file and its folder are created if necessary.
pub fn open_lock_file(path: &Path) -> io::Result<File> {
    let open = || File::options().create(true).append(true).open(path);
    if let Ok(file) = open() {
        return Ok(file);
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    open()
}

/// Takes an exclusive lock if the file is free, and returns whether it did.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}
