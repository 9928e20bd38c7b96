//! Decides how a command has ended, from its exit status and its JUnit cases.

use super::junit_xml::JunitResults;
use crate::host::text::{counted, reason_suffix};
use crate::runners::builtin_worker::child::{ChildEnd, describe_fatal_signal};
use crate::runners::ending::Ending;
use crate::runners::junit_case::JunitCase;
use crate::runners::protocol::Done;

/// A reason names this many failed cases.
const MAX_NAMES_IN_REASON: usize = 3;
/// This many failed cases are added to the command's output, each with this many lines at most.
/// Together they must fit in the end of the output, which is what reports quote.
const MAX_CASES_IN_OUTPUT: usize = 6;
const MAX_LINES_PER_CASE: usize = 8;

/// The result of a command by its exit status alone.
pub fn judge(ended: &ChildEnd) -> Done {
    let (ending, reason) = match ended.status.code() {
        Some(0) => (Ending::Passed, None),
        Some(code) => (Ending::Failed, Some(format!("exited with code {code}"))),
        None => (Ending::Crashed, Some(describe_fatal_signal(ended.status))),
    };
    Done {
        needs_new_worker: ended.left_processes,
        ..Done::new(ending, reason, ended.duration.as_secs_f64())
    }
}

/// The exit status and the JUnit files can each make a command red, and neither can make up for the
/// other.
pub fn add_cases(mut done: Done, junit: JunitResults) -> Done {
    let JunitResults { cases, problems } = junit;
    let causes = [
        failed_cases_reason(&cases),
        done.reason.take(),
        problems.into_iter().next(),
    ];
    let causes: Vec<_> = causes.into_iter().flatten().collect();
    let has_only_skips =
        !cases.is_empty() && cases.iter().all(|case| case.outcome == Ending::Skipped);
    if !causes.is_empty() {
        done.reason = Some(causes.join("; "));
        if !done.ending.is_red() {
            done.ending = Ending::Failed;
        }
    } else if has_only_skips {
        done.ending = Ending::Skipped;
        done.reason = Some("every case was skipped".into());
    }
    done.cases = cases;
    done
}

fn failed_cases(cases: &[JunitCase]) -> Vec<&JunitCase> {
    cases.iter().filter(|case| case.outcome.is_red()).collect()
}

fn failed_cases_reason(cases: &[JunitCase]) -> Option<String> {
    let failed = failed_cases(cases);
    if failed.is_empty() {
        return None;
    }
    let named = failed.iter().take(MAX_NAMES_IN_REASON);
    let mut names: Vec<_> = named.map(|case| case.full_name()).collect();
    if failed.len() > names.len() {
        names.push("...".into());
    }
    let total = counted(cases.len(), "case");
    let names = names.join(", ");
    Some(format!("{} of {total} failed: {names}", failed.len()))
}

/// The text that is added to a command's output, since a tool such as CTest does not print why its
/// cases failed. There, reports quote it and the patterns of `retries` can match it.
pub fn describe_failed_cases(cases: &[JunitCase]) -> String {
    let failed = failed_cases(cases);
    let mut text = String::new();
    for case in failed.iter().take(MAX_CASES_IN_OUTPUT) {
        let reason = reason_suffix(case.reason.as_deref());
        text += &format!("\n[ci-run] failed case {}{reason}\n", case.full_name());
        let lines: Vec<_> = case.output.iter().flat_map(|text| text.lines()).collect();
        for line in &lines[lines.len().saturating_sub(MAX_LINES_PER_CASE)..] {
            text += &format!("    {line}\n");
        }
    }
    if failed.len() > MAX_CASES_IN_OUTPUT {
        let count = failed.len() - MAX_CASES_IN_OUTPUT;
        text += &format!("\n[ci-run] and {count} more, in report.html and junit.xml\n");
    }
    text
}
