//! Cancels earlier passes of the tests that a run has failed, so that no pipeline reuses them.

use crate::host::streams::say;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::Record;
use crate::results::passes::reuse::Results;
use crate::results::passes::store::FailureLog;
use crate::results::report::one_line;
use crate::results::verdict::{Report, Scope, judge};
use crate::runners::ending::Ending;

pub fn record(log: &FailureLog, report: &Report) {
    if let Err(error) = log.replace(&Results::of(report).failures(jiff::Timestamp::now())) {
        say(&format!(
            "warning: a pipeline may still reuse passes of the red tests: {}",
            one_line(&error.message())
        ));
    }
}

/// As [`record`], without the cost of judging a run in which nothing went wrong.
pub fn record_from_journals(log: &FailureLog, plan: &Plan, journals: &[Journal], scope: Scope) {
    let is_trouble = |record: &Record| match record {
        Record::End(attempt) => attempt.ending.is_red() && attempt.ending != Ending::NotRun,
        Record::Fault(fault) => fault.severity == Severity::Error,
        _ => false,
    };
    if !plan.unimportable.is_empty() || journals.iter().flat_map(Journal::records).any(is_trouble) {
        record(log, &judge(plan, journals, scope));
    }
}
