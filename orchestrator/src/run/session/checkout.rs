//! Watches the checkout during a run. Results belong to a commit only if its files stayed as they were.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::project::disk::git::{self, Checkout};
use crate::results::journal::record::Record;

pub struct CheckoutWatch {
    root: PathBuf,
    /// `None` outside a repository.
    pub at_start: Option<Checkout>,
    /// Kept only for a clean checkout, since a dirty one has nothing to lose.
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

    /// Forgets which files have been written so far. A build may well write a tracked file again, unchanged.
    pub fn accept_rewrites(&self) {
        if self
            .at_start
            .as_ref()
            .is_some_and(|checkout| !checkout.dirty)
        {
            *self
                .write_times
                .lock()
                .unwrap_or_else(PoisonError::into_inner) =
                Some(git::hash_of_write_times(&self.root));
        }
    }

    /// The record for the journals, if the checkout has changed since the start.
    pub fn change(&self) -> Option<Record> {
        let at_start = self.at_start.as_ref()?;
        let now = git::checkout(&self.root);
        let new_commit = now
            .as_ref()
            .map(|now| now.commit.clone())
            .filter(|commit| *commit != at_start.commit);
        let write_times = self
            .write_times
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let is_no_longer_clean = write_times.as_ref().is_some_and(|then| {
            now.is_none_or(|now| now.dirty) || *then != git::hash_of_write_times(&self.root)
        });
        (is_no_longer_clean || new_commit.is_some())
            .then_some(Record::CheckoutChanged { new_commit })
    }
}
