//! Lists what the reader of some stages' results must be told about, most serious first.

use indexmap::IndexMap;

use crate::host::text::{counted, printable};
use crate::results::report::logs::LogReader;
use crate::results::verdict::{Outcome, PartFault, Report, ReportedTest};

/// A stage's report, with a reader for the logs that it refers to.
#[derive(Clone, Copy)]
pub struct ReportWithLogs<'a> {
    pub report: &'a Report,
    pub logs: LogReader<'a>,
    /// The stage is part of a pipeline whose verdict does not depend on it.
    pub allow_failure: bool,
}

/// One item of the list.
#[derive(Clone, Copy)]
pub struct Finding<'a> {
    stage: ReportWithLogs<'a>,
    pub subject: Subject<'a>,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A red or flaky test.
    Test(&'a ReportedTest),
    /// Several tests of the stage that did not run for the same reason.
    NotRun {
        count: usize,
        reason: &'a str,
    },
    Fault(&'a PartFault),
}

/// The order in which findings are listed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Failure,
    Fault,
    NotRun,
    AllowedFailure,
    NotRed,
}

/// The findings of all these stages: failures, then faults, then tests that did not run, then
/// what is red in stages that are allowed to fail, and last the flaky tests and warnings.
pub fn findings<'a>(stages: &[ReportWithLogs<'a>]) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for &stage in stages {
        for subject in subjects(stage.report) {
            findings.push(Finding { stage, subject });
        }
    }
    findings.sort_by_key(Finding::rank);
    findings
}

fn subjects(report: &Report) -> Vec<Subject<'_>> {
    let mut subjects = Vec::new();
    let mut not_run_by_reason: IndexMap<&str, Vec<&ReportedTest>> = IndexMap::new();
    for test in &report.tests {
        if test.outcome == Outcome::NotRun {
            let reason = test.reason.as_deref().unwrap_or_default();
            not_run_by_reason.entry(reason).or_default().push(test);
        } else if test.outcome.needs_attention() {
            subjects.push(Subject::Test(test));
        }
    }
    for (reason, tests) in not_run_by_reason {
        if let [only_test] = tests[..] {
            subjects.push(Subject::Test(only_test));
        } else {
            let count = tests.len();
            subjects.push(Subject::NotRun { count, reason });
        }
    }
    subjects.extend(report.faults.iter().map(Subject::Fault));
    subjects
}

impl<'a> Finding<'a> {
    fn rank(&self) -> Rank {
        if !self.is_red() {
            return Rank::NotRed;
        }
        if !self.blocks() {
            return Rank::AllowedFailure;
        }
        match self.subject {
            Subject::Test(test) if test.outcome.is_failure() => Rank::Failure,
            Subject::Fault(_) => Rank::Fault,
            Subject::Test(_) | Subject::NotRun { .. } => Rank::NotRun,
        }
    }

    /// Whether the finding is red, in a stage that must pass.
    pub fn blocks(&self) -> bool {
        self.is_red() && !self.stage.allow_failure
    }

    fn is_red(&self) -> bool {
        match self.subject {
            Subject::Test(test) => test.outcome.is_red(),
            Subject::NotRun { .. } => true,
            Subject::Fault(listed) => listed.fault.is_red(),
        }
    }

    pub fn stage_name(&self) -> &'a str {
        &self.stage.report.stage
    }

    /// The name of an outcome, "fault" or "warning". This is never users' text.
    pub fn kind(&self) -> &'static str {
        match self.subject {
            Subject::Test(test) => test.outcome.name(),
            Subject::NotRun { .. } => Outcome::NotRun.name(),
            Subject::Fault(_) if self.is_red() => "fault",
            Subject::Fault(_) => "warning",
        }
    }

    /// The test's id, the number of tests, or the fault's code.
    pub fn name(&self) -> String {
        match self.subject {
            Subject::Test(test) => test.id.to_string(),
            Subject::NotRun { count, .. } => counted(count, "test"),
            Subject::Fault(listed) => listed.fault.code.to_string(),
        }
    }

    /// The test's reason or the fault's message, which may be empty.
    pub fn reason(&self) -> &'a str {
        match self.subject {
            Subject::Test(test) => test.reason.as_deref().unwrap_or_default(),
            Subject::NotRun { reason, .. } => reason,
            Subject::Fault(listed) => &listed.fault.message,
        }
    }

    /// Reads the output that explains the finding. The result is printable, and may be empty.
    pub fn read_output(&self) -> String {
        let logs = self.stage.logs;
        let output = match self.subject {
            Subject::Test(test) => test_output(test, logs),
            Subject::NotRun { .. } => None,
            Subject::Fault(PartFault { fault, part }) => {
                let span = fault.output.as_ref();
                span.map(|span| logs(part.as_deref(), span))
            }
        };
        printable(&output.unwrap_or_default())
    }
}

/// A flaky test has no deciding attempt, so its first failure is shown.
fn test_output(test: &ReportedTest, logs: LogReader) -> Option<String> {
    let first_failure = test.details.iter().find(|attempt| attempt.is_failure());
    let attempt = test.deciding_attempt().or(first_failure)?;
    let span = attempt.output.as_ref()?;
    Some(logs(Some(&attempt.part), span))
}
