//! A tree's entry in the ledger: a locked file that is named after the tree's id.

use std::fs::{self, File};
use std::io::{BufReader, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::tree_id::TreeId;
use crate::error::Result;
use crate::host::debug_log::OrLog;
use crate::host::locks::folder::LockFolder;
use crate::host::locks::lease_handle::LeaseHandle;

/// The entry of a tree that this process starts. Dropping it removes the file.
pub struct LedgerEntry {
    pub tree_id: TreeId,
    pub path: PathBuf,
    /// The keeper inherits this descriptor, so the lock lasts until both it and ci-run are gone.
    pub lock: File,
}

/// The content of an entry's file.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The PID namespace of the tree's ci-run. Only a sweep in that namespace looks for the tree.
    pub pid_namespace: u64,
    /// The ids of the GPU claims under which the tree runs, outermost first.
    claims: Vec<u64>,
}

impl LedgerEntry {
    /// Chooses an id for a new tree that runs under these leases, and writes its entry.
    pub fn create(lease_handles: &[LeaseHandle]) -> Result<Self> {
        let folder = open_ledger()?;
        let tree_id = TreeId::random();
        let mut claims = enclosing_claims();
        claims.extend(lease_handles.iter().filter_map(LeaseHandle::gpu_claim));
        let record = Record {
            pid_namespace: current_pid_namespace(),
            claims,
        };

        let name = tree_id.to_string();
        let json = serde_json::to_vec(&record).map_err(|cause| folder.fault(cause.into()))?;
        let lock = folder
            .create_locked(&name, &json)
            .map_err(|cause| folder.fault(cause))?;
        Ok(Self {
            tree_id,
            path: folder.path(&name),
            lock,
        })
    }
}

impl Drop for LedgerEntry {
    fn drop(&mut self) {
        remove_entry(&self.path);
    }
}

impl Record {
    pub fn read(file: &File) -> Option<Self> {
        serde_json::from_reader(BufReader::new(file)).ok()
    }
}

pub fn open_ledger() -> Result<LockFolder> {
    LockFolder::open("trees")
}

pub fn remove_entry(path: &Path) {
    match fs::remove_file(path) {
        // The tree's keeper, or a concurrent sweep, has removed the entry first.
        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
        removed => removed.or_log("remove a ledger entry"),
    }
}

/// The inode number that identifies this process's PID namespace, or 0 if it cannot be read.
pub fn current_pid_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

/// The GPU claims of the outer runs, outermost first, if this process runs inside another run's
/// test.
pub fn enclosing_claims() -> Vec<u64> {
    match read_enclosing_record() {
        Some(record) => record.claims,
        None => Vec::new(),
    }
}

/// The record of the tree that this process is a part of.
fn read_enclosing_record() -> Option<Record> {
    let tree_id = TreeId::of_this_process()?;
    let folder = open_ledger().ok()?;
    let file = folder.open_read_only(&tree_id.to_string()).ok()?;
    Record::read(&file)
}
