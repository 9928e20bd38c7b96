//! The notes under the page's title.

use crate::results::journal::Journal;
use crate::results::verdict::Report;

/// The caveats that a reader must know before trusting this stage's verdict.
pub fn notes(report: &Report, journals: &[&Journal]) -> Vec<String> {
    let simulated_gpus = journals
        .iter()
        .find_map(|journal| journal.begin.settings.simulate_gpus.as_ref());

    let mut notes = Vec::new();
    if let Some(stop) = report.stopped {
        notes.push(format!("Stopped: {}", stop.reason()));
    }
    if let Some(reason) = &report.degraded_reason {
        notes.push(format!("Degraded: {reason}"));
    }
    if !report.degraded
        && let Some(gpus) = simulated_gpus
    {
        notes.push(format!("Simulated GPUs: {gpus}"));
    }
    if report.partial {
        notes.push("Partial: this run does not prove the whole stage".into());
    }
    if report.dirty {
        notes.push("Files differed from the commit".into());
    }
    if let Some(affected) = &report.affected {
        notes.push(affected.describe());
        let escapes = affected.escapes.iter();
        notes.extend(escapes.map(|id| format!("Escape: {id} is red, and would have been reused")));
    }
    notes
}
