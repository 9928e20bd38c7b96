//! The short list of what is red, on the last screen of a run or a pipeline.

use indexmap::IndexSet;

use super::colour::Colouring;
use crate::host::text::{counted, one_line};
use crate::results::causes::{Cause, Member, group_by_cause};
use crate::results::journal::record::Stop;
use crate::results::verdict::{Outcome, Report};

/// The list must fit on a screen, together with the commands and the verdict below it.
const MAX_LINES_OF_TESTS: usize = 12;
const MAX_OTHER_LINES: usize = 4;
const MAX_REASON_CHARS: usize = 100;

/// `names_stages` adds the stage to each line.
pub fn render(reports: &[&Report], names_stages: bool, colouring: Colouring) -> String {
    let list = List {
        reports,
        names_stages,
        colouring,
    };
    let causes = group_by_cause(reports.iter().map(|report| report.tests.as_slice()));
    list.failures(&causes) + &list.other_problems(&causes)
}

struct List<'l> {
    reports: &'l [&'l Report],
    names_stages: bool,
    colouring: Colouring,
}

impl List<'_> {
    /// A line for each failed test if there are few, and otherwise for each cause.
    fn failures(&self, causes: &[Cause]) -> String {
        let causes: Vec<_> = causes
            .iter()
            .filter(|cause| cause.outcome.is_failure())
            .collect();
        if causes.is_empty() {
            return String::new();
        }
        let test_count: usize = causes.iter().map(|cause| cause.members.len()).sum();
        let mut text = format!(
            "{}, with {}:\n",
            counted(test_count, "failed test"),
            counted(causes.len(), "cause")
        );
        for Cause { members, .. } in causes.iter().take(MAX_LINES_OF_TESTS) {
            if test_count <= MAX_LINES_OF_TESTS {
                text.extend(
                    members
                        .iter()
                        .map(|member| format!("  {}\n", self.line(member, 0))),
                );
            } else {
                text += &format!("  {}\n", self.line(&members[0], members.len() - 1));
            }
        }
        if causes.len() > MAX_LINES_OF_TESTS {
            text += &format!(
                "  and {}\n",
                counted(causes.len() - MAX_LINES_OF_TESTS, "more cause")
            );
        }
        text
    }

    /// The red faults, and the tests that did not run. Those that fail-fast has stopped would only
    /// bury the reason why it did.
    fn other_problems(&self, causes: &[Cause]) -> String {
        let mut lines = IndexSet::new();
        for report in self.reports {
            for listed in report.faults.iter().filter(|listed| listed.fault.is_red()) {
                let first_line = listed.fault.message.lines().next().unwrap_or_default();
                let code = one_line(&listed.fault.code.to_string());
                lines.insert(format!(
                    "fault {code}{}: {}",
                    self.in_stage(report),
                    start_of(first_line)
                ));
            }
        }
        for Cause {
            outcome, members, ..
        } in causes
        {
            let is_stopped = self.reports[members[0].stage].stopped == Some(Stop::FailFast);
            if *outcome == Outcome::NotRun && !is_stopped {
                lines.insert(self.line(&members[0], members.len() - 1));
            }
        }
        let mut text: String = lines
            .iter()
            .take(MAX_OTHER_LINES)
            .map(|line| format!("{line}\n"))
            .collect();
        if lines.len() > MAX_OTHER_LINES {
            text += &format!("and {} more, above\n", lines.len() - MAX_OTHER_LINES);
        }
        text
    }

    fn line(&self, Member { stage, test, .. }: &Member, others: usize) -> String {
        let label = self.colouring.outcome_label(test.outcome);
        let mut line = format!(
            "{label} {}{}",
            one_line(&test.id),
            self.in_stage(self.reports[*stage])
        );
        if others > 0 {
            line += &format!(" and {others} more");
        }
        if let Some(reason) = &test.reason {
            line += &format!(": {}", start_of(reason));
        }
        line
    }

    fn in_stage(&self, report: &Report) -> String {
        if self.names_stages {
            format!(" in {}", one_line(&report.stage))
        } else {
            String::new()
        }
    }
}

fn start_of(reason: &str) -> String {
    let reason = one_line(reason);
    match reason.char_indices().nth(MAX_REASON_CHARS) {
        Some((end, _)) => format!("{}...", &reason[..end]),
        None => reason,
    }
}
