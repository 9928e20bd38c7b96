//! Adds a judged stage to the store: its history, its times and its report.

use super::location::ProjectStore;
use crate::error::{Error, Result};
use crate::host::hash::{hash, is_commit_hash};
use crate::host::secrets;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::verdict::Report;

impl ProjectStore {
    /// One part of several adds only its history. The merge adds the rest, since only that can tell
    /// a slow machine from slow tests. Adding the same parts again counts nothing twice.
    pub fn add_stage(&self, plan: &Plan, journals: &[Journal], report: &Report) -> Result<()> {
        self.add_to_history(report)?;
        if report.has_all_parts_of(plan) {
            self.add_times(plan, journals, report)?;
            self.add_report(report)?;
        }
        Ok(())
    }

    /// The key says whether the report speaks for the whole stage at its commit, so that a reader
    /// can choose a report from the listing alone.
    fn add_report(&self, report: &Report) -> Result<()> {
        let Some(commit) = report.commit.as_deref().filter(|text| is_commit_hash(text)) else {
            return Ok(());
        };
        let is_full = !report.dirty && !report.partial && !report.degraded;
        let kind = if is_full { "full" } else { "other" };
        let key = format!(
            "results/{commit}/{}/{kind}-{}.json",
            report.stage,
            hash(report)
        );
        self.own.put_json(&key, report)
    }
}

/// The fault of a run whose results the store did not take.
pub fn store_fault(error: &Error) -> Fault {
    let message = format!("the store lacks results of this run: {}", error.message());
    Fault::new(FaultCode::Store, Severity::Machine, secrets::mask(&message))
}
