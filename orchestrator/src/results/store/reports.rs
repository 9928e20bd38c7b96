//! Reads the reports that the store has for a commit.

use super::layout::RESULTS;
use super::location::ProjectStore;
use crate::error::Result;
use crate::results::verdict::{Report, VERSION};

/// A commit that is tested on a schedule has a report for each time.
const MAX_REPORTS: usize = 50;

impl ProjectStore {
    /// The newest reports of the wanted splits that speak for all their tests at this commit. One
    /// that is damaged, or of a later release, is left out.
    pub fn reports_at(
        &self,
        commit: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        for prefix in self.readable() {
            let results = prefix.under(RESULTS).under(commit);
            let mut entries = results.list("")?;
            entries.retain(|entry| {
                let split = entry.name.split_once('/');
                split.is_some_and(|(split, _)| is_wanted(split))
            });
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.modified));
            for entry in entries.iter().take(MAX_REPORTS) {
                let bytes = results.get(&entry.name)?.unwrap_or_default();
                reports.extend(serde_json::from_slice::<Report>(&bytes));
            }
        }
        reports.retain(|report| report.version <= VERSION && !report.dirty && !report.partial);
        Ok(reports)
    }
}
