//! Finds out which test wrote which of a part's artifacts, by listing the folder after each test.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use crate::host::file_names::sanitize_file_name;
use crate::results::journal::record::Attempt;

/// With more files than this, a listing would slow quick tests down noticeably.
const MANY_FILES: usize = 200;
const QUICK_TEST_S: f64 = 1.0;
const MAX_FILES_OF_A_TEST: usize = 100;
/// The kernel stamps files with a clock that lags by up to one tick.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct ArtifactWatch {
    /// The time and size of each file at the last listing.
    known: HashMap<PathBuf, (SystemTime, u64)>,
    /// When the running test began.
    test_began: Option<SystemTime>,
    /// The last listing has all that was written before the running test.
    is_current: bool,
}

impl ArtifactWatch {
    /// Call this when something other than a test may have written artifacts.
    pub fn expect_other_writers(&mut self) {
        self.is_current = false;
    }

    pub fn begin_test(&mut self, folder: &Path) {
        self.test_began = Some(SystemTime::now());
        if !self.is_current && self.known.len() <= MANY_FILES {
            self.list_changes(folder);
        }
    }

    /// The files that the attempt wrote, under the names that they have once the run is over.
    pub fn end_test(&mut self, folder: &Path, attempt: &Attempt) -> Vec<String> {
        let Some(began) = self.test_began.take() else {
            return Vec::new();
        };
        let is_quick_pass = !attempt.ending.is_red() && attempt.duration_s < QUICK_TEST_S;
        if is_quick_pass && self.known.len() > MANY_FILES {
            self.is_current = false;
            return Vec::new();
        }
        let was_current = self.is_current;
        let mut changed = self.list_changes(folder);
        changed.retain(|file| was_current || self.known[file].0 + FILE_CLOCK_LAG >= began);
        changed.sort();
        changed.truncate(MAX_FILES_OF_A_TEST);
        let relative = changed
            .iter()
            .filter_map(|file| file.strip_prefix(folder).ok());
        relative
            .map(|file| sanitize_file_name(&file.to_string_lossy()))
            .collect()
    }

    fn list_changes(&mut self, folder: &Path) -> Vec<PathBuf> {
        self.is_current = true;
        let mut changed = Vec::new();
        for entry in WalkDir::new(folder).min_depth(1).into_iter().flatten() {
            if entry.file_type().is_file()
                && let Ok(metadata) = entry.metadata()
                && let Ok(modified) = metadata.modified()
            {
                let state = (modified, metadata.len());
                if self.known.insert(entry.path().to_owned(), state) != Some(state) {
                    changed.push(entry.into_path());
                }
            }
        }
        changed
    }
}
