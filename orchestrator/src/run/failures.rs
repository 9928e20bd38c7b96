//! Records the tests that a run has failed, so that no pipeline reuses an earlier pass of them.

use crate::host::hash::hash;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::Record;
use crate::results::passes::reuse::{Failure, PassesAndFailures};
use crate::results::passes::store::FailureLog;
use crate::results::verdict::{Report, Scope, judge};

/// Replaces the log's content with the report's failures. If that fails, it only prints a warning.
pub fn record(log: &FailureLog, report: &Report) {
    if let Err(error) = log.replace(&in_report(report)) {
        eprint_line(&format!(
            "warning: a pipeline may still reuse passes of the red tests: {}",
            one_line(&error.message())
        ));
    }
}

/// Like [`record`], but saves the cost of judging a run in which nothing went wrong.
pub fn record_from_journals(log: &FailureLog, plan: &Plan, journals: &[Journal], scope: Scope) {
    if has_failures(plan, journals) {
        record(log, &judge(plan, journals, scope));
    }
}

pub fn in_report(report: &Report) -> Vec<Failure> {
    PassesAndFailures::of(report).failures(jiff::Timestamp::now())
}

pub fn in_journals(plan: &Plan, journals: &[Journal], scope: Scope) -> Vec<Failure> {
    if !has_failures(plan, journals) {
        return Vec::new();
    }
    in_report(&judge(plan, journals, scope))
}

/// The name under which a merge records its failures. It is the same if the merge is repeated.
pub fn name_of_merge(report: &Report) -> String {
    format!("merge-{}", hash(&(&report.stage, &report.parts)))
}

fn has_failures(plan: &Plan, journals: &[Journal]) -> bool {
    let mut records = journals.iter().flat_map(Journal::records);
    !plan.unimportable.is_empty() || records.any(is_failure)
}

fn is_failure(record: &Record) -> bool {
    match record {
        Record::End(attempt) => attempt.ending.is_failure(),
        Record::Fault(fault) => fault.severity == Severity::Error,
        _ => false,
    }
}
