//! The short list of red tests on the last screen of a run or a pipeline.

use super::colour::Colouring;
use crate::host::text::{counted, one_line};
use crate::results::causes::{Cause, Member, group_by_cause};
use crate::results::verdict::Report;

/// The list must fit on a screen, together with the commands and the verdict below it.
const MAX_LINES: usize = 12;
const MAX_REASON_CHARS: usize = 100;

/// A line for each red test if there are few, and otherwise for each cause.
pub fn render(reports: &[&Report], colouring: Colouring) -> String {
    let mut causes = group_by_cause(reports.iter().map(|report| report.tests.as_slice()));
    causes.retain(|cause| cause.outcome.is_red());
    if causes.is_empty() {
        return String::new();
    }
    let test_count: usize = causes.iter().map(|cause| cause.members.len()).sum();
    let mut text = format!(
        "{}, with {}:\n",
        counted(test_count, "red test"),
        counted(causes.len(), "cause")
    );
    let line = |Member { stage, test, .. }: &Member, others: usize| {
        let mut line = format!(
            "  {} {}",
            colouring.outcome_label(test.outcome),
            one_line(&test.id)
        );
        if reports.len() > 1 {
            line += &format!(" in {}", one_line(&reports[*stage].stage));
        }
        if others > 0 {
            line += &format!(" and {others} more");
        }
        if let Some(reason) = &test.reason {
            line += &format!(": {}", start_of(&one_line(reason)));
        }
        line + "\n"
    };
    for Cause { members, .. } in causes.iter().take(MAX_LINES) {
        if test_count <= MAX_LINES {
            text.extend(members.iter().map(|member| line(member, 0)));
        } else {
            text += &line(&members[0], members.len() - 1);
        }
    }
    if causes.len() > MAX_LINES {
        text += &format!(
            "  and {}\n",
            counted(causes.len() - MAX_LINES, "more cause")
        );
    }
    text
}

fn start_of(reason: &str) -> String {
    match reason.char_indices().nth(MAX_REASON_CHARS) {
        Some((end, _)) => format!("{}...", &reason[..end]),
        None => reason.to_owned(),
    }
}
