//! Temporary folders that are removed even if their run is killed.
//!
//! Each folder has a record in the lock folder, which its run keeps locked. The next sweep removes
//! the folders whose records are no longer locked.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::debug_log::OrLog;
use super::files::FileId;
use super::locks::folder::{LockFolder, is_held};
use super::random;

/// The subfolder of the lock folder that holds the records.
const RECORDS_FOLDER: &str = "scratch";

/// A Unix socket's path may have 107 bytes, and tests put their sockets deep inside `TMPDIR`.
const MAX_TEMPORARY_ROOT_BYTES: usize = 32;

/// The system's temporary folder, or `/tmp` if that path is relative or too long.
pub fn temporary_root() -> PathBuf {
    let root = std::env::temp_dir();
    if root.is_absolute() && root.as_os_str().len() <= MAX_TEMPORARY_ROOT_BYTES {
        root
    } else {
        "/tmp".into()
    }
}

/// A temporary folder, which is removed on drop, or else by a later sweep.
pub struct Scratch {
    folder: TempDir,
    /// The record, or `None` if it could not be written.
    record_file: Option<RecordFile>,
}

struct RecordFile {
    path: PathBuf,
    /// This lock shows sweeps that the folder's run is alive.
    _lock: File,
}

/// The content of a record file.
#[derive(Serialize, Deserialize)]
struct Record {
    path: OsString,
    /// In a container that shares the lock folder, the same path can be a different folder, which a
    /// sweep must not remove.
    identity: FileId,
}

impl Scratch {
    pub fn new(root: &Path) -> io::Result<Self> {
        let folder = TempDir::with_prefix_in("ci-", root)?;
        let record = Record {
            path: folder.path().into(),
            identity: FileId::of(&folder.path().metadata()?),
        };
        let record_file = write_record(&serde_json::to_vec(&record)?);
        Ok(Self {
            folder,
            record_file,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A failure is no error here, because the first lease reports a lock folder that is unusable.
fn write_record(json: &[u8]) -> Option<RecordFile> {
    let name = random::token();
    let records = LockFolder::open(RECORDS_FOLDER).ok()?;
    let lock = records.create_locked(&name, json).ok()?;
    Some(RecordFile {
        path: records.path(&name),
        _lock: lock,
    })
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let removed = fs::remove_dir_all(self.path());
        if removed.is_err() {
            // The record stays, so that a later sweep tries again.
            removed.or_log("remove a scratch folder");
            return;
        }
        if let Some(record_file) = &self.record_file {
            fs::remove_file(&record_file.path).or_log("remove the record of a scratch folder");
        }
    }
}

/// Removes the folders of this user's dead runs. A folder that cannot be removed now is left for
/// the next sweep.
pub fn remove_abandoned() {
    let Ok(records) = LockFolder::open(RECORDS_FOLDER) else {
        return;
    };
    for name in records.names().unwrap_or_default() {
        remove_if_abandoned(&records, &name).or_log("sweep a scratch folder");
    }
}

fn remove_if_abandoned(records: &LockFolder, name: &str) -> io::Result<()> {
    let file = records.open_read_only(name)?;
    // Any user can write a record that names any folder, so even root trusts only its own records.
    let belongs_to_this_user = file.metadata()?.uid() == geteuid().as_raw();
    if !belongs_to_this_user || is_held(&file)? {
        return Ok(());
    }
    let record: Record = serde_json::from_str(&io::read_to_string(&file)?)?;
    if folder_still_exists(&record)? {
        fs::remove_dir_all(&record.path)?;
        tracing::debug!(folder = ?record.path, "removed the scratch folder of a dead run");
    }
    fs::remove_file(records.path(name))
}

/// Whether the recorded path still leads to the very folder that was recorded.
fn folder_still_exists(record: &Record) -> io::Result<bool> {
    match fs::symlink_metadata(&record.path) {
        Ok(metadata) => Ok(FileId::of(&metadata) == record.identity),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
        Err(cause) => Err(cause),
    }
}
