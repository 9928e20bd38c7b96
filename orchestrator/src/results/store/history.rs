//! Keeps the history of all machines in the store.

use jiff::Timestamp;

use super::location::ProjectStore;
use super::part_log::{self, PartRecord};
use crate::error::Result;
use crate::results::history::part_results::PartResults;
use crate::results::verdict::Report;

impl PartRecord for PartResults {
    const PREFIX: &str = "history";
    const FULL_SIZE: usize = 100_000;
    const MAX_READ_SIZE: usize = 2_000_000;

    fn key(&self) -> String {
        // A key that starts with the time orders the parts that the store received in one instant.
        format!("{} {} {} {}", self.started, self.run, self.stage, self.part)
    }

    fn size(&self) -> usize {
        self.tests.len()
    }
}

impl ProjectStore {
    pub(super) fn add_to_history(&self, report: &Report) -> Result<()> {
        part_log::append(self, &PartResults::of(report))
    }

    /// All parts, oldest first. Machines' clocks differ, so each part's `started` is the time at
    /// which the store received it.
    pub fn history(&self) -> Result<Vec<PartResults>> {
        let mut parts = Vec::new();
        for stored in part_log::read::<PartResults>(self)? {
            let received = Timestamp::from_millisecond(stored.first_ms).unwrap_or_default();
            parts.push(PartResults {
                started: format!("{received:.3}"),
                ..stored.record
            });
        }
        Ok(parts)
    }
}
