//! Shared ownership of the open files that make up a lease.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

/// Keeps a lease alive. The lease lasts until every clone is dropped, and every process tree that
/// was given a clone is gone.
#[derive(Clone)]
pub struct LeaseHandle(pub Arc<LeaseFiles>);

/// The state that the clones of a [`LeaseHandle`] share. Dropping it releases the lease.
pub struct LeaseFiles {
    /// The locked files and bound sockets.
    pub files: Vec<File>,
    /// The id of the GPU claim, if this is a lease of GPUs.
    pub claim: Option<u64>,
    /// A callback that runs after the files are closed.
    pub on_release: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl LeaseHandle {
    /// A handle that only keeps these files open.
    pub fn from_files(files: Vec<File>) -> Self {
        Self(Arc::new(LeaseFiles {
            files,
            claim: None,
            on_release: None,
        }))
    }

    /// The descriptors that a keeper must inherit in order to keep the lease alive.
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.0.files.iter().map(AsRawFd::as_raw_fd)
    }

    pub fn gpu_claim(&self) -> Option<u64> {
        self.0.claim
    }
}

impl Drop for LeaseFiles {
    fn drop(&mut self) {
        // The files are closed first, so that a waiter whom the callback wakes finds them unlocked.
        self.files.clear();
        if let Some(on_release) = self.on_release.take() {
            on_release();
        }
    }
}
