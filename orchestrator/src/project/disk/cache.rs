//! Caches the large files that all stages of a pipeline share, so that each is read only once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use crate::error::Result;
use crate::host::mutex::lock;
use crate::project::durations::{Durations, Snapshot};
use crate::project::lists::test_db::Lists;

/// The parsed lists and durations of one project.
///
/// A lock is held while its file is read, so that other threads wait for the result instead of
/// reading the file too. A failed read is not cached.
#[derive(Default)]
pub struct FileCache {
    lists: Mutex<Option<Arc<Lists>>>,
    durations_by_file: Mutex<BTreeMap<PathBuf, Arc<Durations>>>,
    /// With `durations: store`, the times with which all stages are planned.
    pub snapshot: OnceLock<Snapshot>,
}

impl FileCache {
    pub fn lists_or_read(&self, read: impl FnOnce() -> Result<Lists>) -> Result<Arc<Lists>> {
        let mut cached = lock(&self.lists);
        if let Some(lists) = &*cached {
            return Ok(lists.clone());
        }
        let lists = Arc::new(read()?);
        *cached = Some(lists.clone());
        Ok(lists)
    }

    pub fn durations_or_read(
        &self,
        file: &Path,
        read: impl FnOnce() -> Result<Durations>,
    ) -> Result<Arc<Durations>> {
        let mut cached = lock(&self.durations_by_file);
        if let Some(durations) = cached.get(file) {
            return Ok(durations.clone());
        }
        let durations = Arc::new(read()?);
        cached.insert(file.to_owned(), durations.clone());
        Ok(durations)
    }
}
