//! What a reader has to hear of, for Markdown and for annotations.

use indexmap::IndexMap;

use super::Logs;
use super::text::{counted, printable};
use crate::results::journal::fault::Severity;
use crate::results::verdict::{Outcome, PartFault, Report, Row};

/// A stage's report, and the way to its logs.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub report: &'a Report,
    pub logs: Logs<'a>,
}

#[derive(Clone, Copy)]
pub enum Finding<'a> {
    Test(&'a Row),
    /// So many of a stage's tests, for one reason.
    NotRun(usize, &'a str),
    Fault(&'a PartFault),
}

impl<'a> Finding<'a> {
    /// Of all stages, the gravest first: failures, faults, tests that did not run, and then what is not red.
    pub fn all(stages: &[Stage<'a>]) -> Vec<(Stage<'a>, Self)> {
        let of = |&stage: &Stage<'a>| {
            let rows = stage.report.tests.iter().filter(|row| Self::is_about(row));
            let (not_run, ran): (Vec<_>, Vec<_>) =
                rows.partition(|row| row.outcome == Outcome::NotRun);
            let mut by_reason: IndexMap<&str, Vec<&Row>> = IndexMap::new();
            not_run.into_iter().for_each(|row| {
                by_reason
                    .entry(Self::Test(row).reason())
                    .or_default()
                    .push(row)
            });
            let not_run = by_reason.into_iter().map(|(reason, rows)| match rows[..] {
                [only] => Self::Test(only),
                _ => Self::NotRun(rows.len(), reason),
            });
            ran.into_iter()
                .map(Self::Test)
                .chain(not_run)
                .chain(stage.report.faults.iter().map(Self::Fault))
                .map(move |found| (stage, found))
        };
        let mut all: Vec<_> = stages.iter().flat_map(of).collect();
        all.sort_by_key(|(_, found)| match found {
            _ if !found.is_red() => 3,
            Self::Test(row) if row.outcome.is_failure() => 0,
            Self::Fault(_) => 1,
            Self::Test(_) | Self::NotRun(..) => 2,
        });
        all
    }

    pub fn is_about(row: &Row) -> bool {
        row.outcome.is_red() || row.outcome == Outcome::Flaky
    }

    pub fn is_red(self) -> bool {
        match self {
            Self::Test(row) => row.outcome.is_red(),
            Self::NotRun(..) => true,
            Self::Fault(listed) => listed.fault.severity != Severity::Warning,
        }
    }

    /// Our word for it.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Test(row) => row.outcome.name(),
            Self::NotRun(..) => Outcome::NotRun.name(),
            Self::Fault(_) if self.is_red() => "fault",
            Self::Fault(_) => "warning",
        }
    }

    /// The test's id, the number of tests, or the fault's code.
    pub fn name(self) -> String {
        match self {
            Self::Test(row) => row.id.to_string(),
            Self::NotRun(count, _) => counted(count, "test"),
            Self::Fault(listed) => listed.fault.code.to_string(),
        }
    }

    pub fn reason(self) -> &'a str {
        match self {
            Self::Test(row) => row.reason.as_deref().unwrap_or_default(),
            Self::NotRun(_, reason) => reason,
            Self::Fault(listed) => &listed.fault.message,
        }
    }

    pub fn output(self, logs: Logs) -> String {
        let output = match self {
            Self::Test(row) => (row
                .deciding_attempt()
                .or(row.details.iter().find(|detail| detail.is_failure())))
            .and_then(|detail| Some(logs(Some(&detail.part), detail.output.as_ref()?))),
            Self::NotRun(..) => None,
            Self::Fault(listed) => listed
                .fault
                .output
                .as_ref()
                .map(|span| logs(listed.part.as_deref(), span)),
        };
        printable(&output.unwrap_or_default())
    }
}
