//! Detects changes to the checkout during a run. Results belong to a commit only if its files
//! stayed as they were.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use crate::host::mutex::lock;
use crate::project::disk::git::{self, Checkout};
use crate::results::journal::record::Record;

/// The state of the checkout when the run began.
pub struct CheckoutWatch {
    root: PathBuf,
    /// `None` outside a repository.
    pub at_start: Option<Checkout>,
    /// A hash of the tracked files' modification times, which reveals an edit that was undone
    /// again. It is `None` for a dirty checkout, whose results belong to no commit anyway.
    write_times: Mutex<Option<String>>,
}

impl CheckoutWatch {
    pub fn start(root: &Path) -> Self {
        let watch = Self {
            root: root.to_owned(),
            at_start: git::checkout(root),
            write_times: Mutex::default(),
        };
        watch.accept_rewrites();
        watch
    }

    /// Takes the files' present modification times as the reference, because a build may well write
    /// a tracked file again with the same content.
    pub fn accept_rewrites(&self) {
        let was_clean = self.at_start.as_ref().is_some_and(|start| !start.dirty);
        if was_clean {
            let write_times = git::hash_of_write_times(&self.root);
            *self.lock_write_times() = Some(write_times);
        }
    }

    /// Returns a record for the journals, if the checkout has changed since the start.
    pub fn change(&self) -> Option<Record> {
        let at_start = self.at_start.as_ref()?;
        let now = git::checkout(&self.root);
        let new_commit = match &now {
            Some(now) if now.commit != at_start.commit => Some(now.commit.clone()),
            _ => None,
        };
        if self.is_no_longer_clean(now.as_ref()) || new_commit.is_some() {
            Some(Record::CheckoutChanged { new_commit })
        } else {
            None
        }
    }

    fn is_no_longer_clean(&self, now: Option<&Checkout>) -> bool {
        let Some(write_times) = &*self.lock_write_times() else {
            return false;
        };
        now.is_none_or(|now| now.dirty) || *write_times != git::hash_of_write_times(&self.root)
    }

    fn lock_write_times(&self) -> MutexGuard<'_, Option<String>> {
        lock(&self.write_times)
    }
}
