//! Writes a run's failures to the store, and tests them against a pass.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::names::{FAILED, NONE, OPEN, latest_failures};
use crate::error::Result;
use crate::host::store::Store;
use crate::results::passes::reuse::Failure;
use crate::runners::test_id::name_covers;

/// The content of an `open` or `failed` object. Add fields with defaults, and change none.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct FailedTests {
    pub tests: BTreeSet<String>,
    /// The names that failed without starting, each of which may stand for many tests.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unstarted: BTreeSet<String>,
}

impl FailedTests {
    pub fn of(failures: &[Failure]) -> Self {
        let mut failed = Self::default();
        for failure in failures {
            failed.tests.insert(failure.test.clone());
            if failure.unstarted {
                failed.unstarted.insert(failure.test.clone());
            }
        }
        failed
    }

    pub fn cancels(&self, test: &str) -> bool {
        self.tests.contains(test) || self.unstarted.iter().any(|name| name_covers(name, test))
    }
}

/// The objects of one run of one split.
pub struct RunFailures<'r> {
    pub family: &'r Store,
    pub split: &'r str,
    pub run: &'r str,
}

impl RunFailures<'_> {
    pub fn open(&self, tests: &FailedTests) -> Result<()> {
        self.write(OPEN, tests)
    }

    pub fn close(&self, failed: &FailedTests) -> Result<()> {
        let state = if failed.tests.is_empty() {
            NONE
        } else {
            FAILED
        };
        self.write(state, failed)
    }

    fn write(&self, state: &str, tests: &FailedTests) -> Result<()> {
        let Self { family, split, run } = *self;
        let listing = family.list("")?;
        let mut latest = latest_failures(&listing).into_iter();
        let sequence = match latest.find(|name| name.split == split && name.run == run) {
            None if state == NONE => return Ok(()),
            None => 0,
            Some(name) => {
                // A repeated merge has no news. A new name would cancel the passes made since.
                if name.state == state
                    && state != OPEN
                    && family.get_json(name.whole)?.as_ref() == Some(tests)
                {
                    return Ok(());
                }
                name.sequence.saturating_add(1)
            }
        };
        family.put_json(&format!("{split}/{run}.{sequence}.{state}"), tests)
    }
}
