//! The rules, shared by all outputs, for which results are pointed out to the reader.

use crate::results::journal::fault::{Fault, Severity};
use crate::results::verdict::{Outcome, Report, Verdict, stopped_for_failure_elsewhere};

/// Whether a test with this outcome is listed by name, with its reason.
pub fn needs_attention(outcome: Outcome) -> bool {
    outcome.is_red() || outcome == Outcome::Flaky
}

/// Whether the fault makes the run red.
pub fn is_red_fault(fault: &Fault) -> bool {
    fault.severity != Severity::Warning
}

/// Whether the stage is shown as "stopped" instead of "failed". That is the case when fail-fast
/// stopped it and none of its own tests had failed.
pub fn is_shown_as_stopped(report: &Report) -> bool {
    report.verdict == Verdict::Failed
        && stopped_for_failure_elsewhere(report.stopped, &report.totals)
}
