//! Lists what the reader of some stages' results must be told about, most serious first.

use crate::host::text::printable;
use crate::results::causes::group_by_cause;
use crate::results::report::logs::LogReader;
use crate::results::verdict::{PartFault, Report, ReportedTest};

/// A stage's report, with a reader for the logs that it refers to.
#[derive(Clone, Copy)]
pub struct ReportWithLogs<'a> {
    pub report: &'a Report,
    pub logs: LogReader<'a>,
    /// The stage is part of a pipeline whose verdict does not depend on it.
    pub allow_failure: bool,
}

/// One item of the list.
pub struct Finding<'a> {
    /// For a cause that several stages share, this is the first of them.
    stage: ReportWithLogs<'a>,
    pub subject: Subject<'a>,
    /// The other tests that have the same cause, each with the name of its stage.
    pub others: Vec<(&'a str, &'a ReportedTest)>,
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The first of the red or flaky tests that have one cause.
    Test(&'a ReportedTest),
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
    // A cause that only stages which may fail have must not read as blocking, nor the reverse.
    for allow_failure in [false, true] {
        let mut alike = stages.to_vec();
        alike.retain(|stage| stage.allow_failure == allow_failure);
        findings.extend(findings_of_tests(&alike));
    }
    for &stage in stages {
        findings.extend(stage.report.faults.iter().map(|fault| Finding {
            stage,
            subject: Subject::Fault(fault),
            others: Vec::new(),
        }));
    }
    findings.sort_by_key(Finding::rank);
    findings
}

fn findings_of_tests<'a>(stages: &[ReportWithLogs<'a>]) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for cause in group_by_cause(stages.iter().map(|stage| stage.report.tests.as_slice())) {
        let others = cause.members[1..]
            .iter()
            .map(|member| (stages[member.stage].report.stage.as_str(), member.test));
        findings.push(Finding {
            stage: stages[cause.members[0].stage],
            subject: Subject::Test(cause.first()),
            others: others.collect(),
        });
    }
    findings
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
            Subject::Test(_) => Rank::NotRun,
        }
    }

    /// Whether the finding is red, in a stage that must pass.
    pub fn blocks(&self) -> bool {
        self.is_red() && !self.stage.allow_failure
    }

    fn is_red(&self) -> bool {
        match self.subject {
            Subject::Test(test) => test.outcome.is_red(),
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
            Subject::Fault(_) if self.is_red() => "fault",
            Subject::Fault(_) => "warning",
        }
    }

    /// The test's id, or the fault's code.
    pub fn name(&self) -> String {
        match self.subject {
            Subject::Test(test) => test.id.to_string(),
            Subject::Fault(listed) => listed.fault.code.to_string(),
        }
    }

    /// The test's reason or the fault's message, which may be empty.
    pub fn reason(&self) -> &'a str {
        match self.subject {
            Subject::Test(test) => test.reason.as_deref().unwrap_or_default(),
            Subject::Fault(listed) => &listed.fault.message,
        }
    }

    /// Reads the output that explains the finding. The result is printable, and may be empty.
    pub fn read_output(&self) -> String {
        let logs = self.stage.logs;
        let output = match self.subject {
            Subject::Test(test) => test_output(test, logs),
            Subject::Fault(PartFault { fault, part }) => {
                let span = fault.output.as_ref();
                span.map(|span| logs(part.as_deref(), span))
            }
        };
        printable(&output.unwrap_or_default())
    }
}

fn test_output(test: &ReportedTest, logs: LogReader) -> Option<String> {
    let attempt = test.telling_attempt()?;
    let span = attempt.output.as_ref()?;
    Some(logs(Some(&attempt.part), span))
}
