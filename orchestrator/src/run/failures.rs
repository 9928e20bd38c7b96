//! Records the tests that a run has failed, so that no pipeline reuses an earlier pass of them.

use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::Record;
use crate::results::passes::reuse::PassesAndFailures;
use crate::results::passes::store::FailureLog;
use crate::results::verdict::{Report, Scope, judge};

/// Replaces the log's content with the report's failures. If that fails, it only prints a warning.
pub fn record(log: &FailureLog, report: &Report) {
    let failures = PassesAndFailures::of(report).failures(jiff::Timestamp::now());
    if let Err(error) = log.replace(&failures) {
        eprint_line(&format!(
            "warning: a pipeline may still reuse passes of the red tests: {}",
            one_line(&error.message())
        ));
    }
}

/// Like [`record`], but saves the cost of judging a run in which nothing went wrong.
pub fn record_from_journals(log: &FailureLog, plan: &Plan, journals: &[Journal], scope: Scope) {
    let mut records = journals.iter().flat_map(Journal::records);
    if !plan.unimportable.is_empty() || records.any(is_failure) {
        record(log, &judge(plan, journals, scope));
    }
}

fn is_failure(record: &Record) -> bool {
    match record {
        Record::End(attempt) => attempt.ending.is_failure(),
        Record::Fault(fault) => fault.severity == Severity::Error,
        _ => false,
    }
}
