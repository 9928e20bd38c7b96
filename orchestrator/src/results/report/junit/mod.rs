//! Renders `junit.xml`, with retries in the form that Maven Surefire uses.

#[cfg(test)]
mod tests;

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::logs::LogReader;
use crate::host::text::{printable, shortened};
use crate::results::verdict::{Outcome, PartFault, Report, ReportedAttempt, ReportedTest, Verdict};
use crate::runners::ending::{Ending, Property};
use crate::runners::junit_case::JunitCase;
use crate::runners::runner::JunitNames;

/// All quoted logs share this many bytes equally, so that thousands of failures still give a file
/// that CI systems can load.
const LOG_BUDGET_BYTES: usize = 16 << 20;
/// Each log gets at least this many bytes, even if that exceeds the budget.
const MIN_BYTES_PER_LOG: usize = 200;

pub fn render(report: &Report, logs: LogReader) -> Result<String, quick_junit::SerializeError> {
    let document = build_document(report, logs, LOG_BUDGET_BYTES);
    let xml = document.to_string()?;
    // Jenkins' schema allows this attribute on a suite, but not on the root element. The root comes
    // first in the file, so the first occurrence is the one to remove.
    let skipped_attribute = format!(r#" skipped="{}""#, document.skipped);
    Ok(xml.replacen(&skipped_attribute, "", 1))
}

fn build_document(report: &Report, logs: LogReader, budget_bytes: usize) -> quick_junit::Report {
    let max_bytes = bytes_per_log(report, budget_bytes);
    let logs: LogReader = &|part, span| printable(&shortened(&logs(part, span), max_bytes));

    let mut suite = suite_without_cases(report);
    let max_case_count = report.tests.len() + report.faults.len() + 1;
    suite.test_cases.reserve_exact(max_case_count);
    for test in &report.tests {
        suite.add_test_case(test_case(test, logs));
        for case in &test.cases {
            suite.add_test_case(case_of_command(test, case));
        }
    }
    for listed in &report.faults {
        if listed.fault.is_red() {
            suite.add_test_case(fault_case(listed, logs));
        } else {
            suite.add_property(("warning", printable(&listed.fault.message).as_str()));
        }
    }
    // The file must be red whenever the run is. A signal that arrives after the last test makes the
    // run red without any red test or fault.
    if report.verdict != Verdict::Passed && suite.failures + suite.errors == 0 {
        suite.add_test_case(error_case("stopped", "the run was stopped before its end"));
    }

    let mut document = quick_junit::Report::new("ci-run");
    document.add_test_suite(suite);
    document
}

/// Divides the budget among all the logs that the file may quote.
fn bytes_per_log(report: &Report, budget_bytes: usize) -> usize {
    let mut log_count = report.faults.len();
    for attempt in report.tests.iter().flat_map(red_attempts) {
        log_count += 1 + attempt.server_logs.len();
    }
    (budget_bytes / log_count.max(1)).max(MIN_BYTES_PER_LOG)
}

/// The stage as a suite, with its time and properties.
fn suite_without_cases(report: &Report) -> TestSuite {
    let total_s = report.tests.iter().map(|test| test.duration_s).sum();
    let mut suite = TestSuite::new(printable(&report.stage));
    suite.set_time(duration(total_s));
    suite.add_property(("plan_id", printable(&report.plan_id).as_str()));
    suite.add_property(("partial", report.partial.to_string().as_str()));
    if let Some(reason) = &report.degraded_reason {
        suite.add_property(("degraded", printable(reason).as_str()));
    }
    suite.add_properties(report.properties.iter().map(printable_property));
    suite
}

/// The red attempts of a red or flaky test. Only these have their logs quoted.
fn red_attempts(test: &ReportedTest) -> impl Iterator<Item = &ReportedAttempt> {
    test.details
        .iter()
        .filter(|attempt| test.outcome.needs_attention() && attempt.ending.is_red())
}

fn test_case(test: &ReportedTest, logs: LogReader) -> TestCase {
    let deciding_attempt = test.deciding_attempt();
    let is_deciding = |attempt: &ReportedAttempt| {
        deciding_attempt.is_some_and(|other| std::ptr::eq(other, attempt))
    };

    let mut status = status_without_logs(test);
    let reruns = red_attempts(test)
        .filter(|attempt| attempt.is_failure() && !is_deciding(attempt))
        .map(|attempt| rerun(attempt, logs));
    status.add_reruns(reruns);
    if let Some(attempt) = deciding_attempt
        && let Some(output) = attempt_output(attempt, logs)
    {
        status.set_description(output);
    }

    let JunitNames { class, name } = test.id.junit_names();
    let mut case = TestCase::new(printable(&name), status);
    case.set_classname(printable(&class));
    case.set_time(duration(test.duration_s));
    case.add_properties(test.properties.iter().map(printable_property));
    if let Some(attempt) = deciding_attempt {
        case.system_err = server_logs(attempt, logs).map(Into::into);
    }
    case
}

/// A case from a command's own JUnit file. Its class starts with the command's id, since two
/// commands may run the same cases.
fn case_of_command(command: &ReportedTest, case: &JunitCase) -> TestCase {
    let mut status = match case.outcome {
        Ending::Passed => TestCaseStatus::success(),
        // Under a waiver the command is green, and its cases must not make the file red.
        Ending::Failed if command.outcome.is_red() => {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
        _ => TestCaseStatus::skipped(),
    };
    status.set_type(Outcome::from(case.outcome).name());
    if let Some(reason) = &case.reason {
        status.set_message(printable(reason));
    }
    if let Some(output) = &case.output {
        status.set_description(printable(output));
    }

    let mut class = command.id.to_string();
    if !case.class.is_empty() {
        class += &format!(".{}", case.class);
    }
    let mut element = TestCase::new(printable(&case.name), status);
    element.set_classname(printable(&class));
    element.set_time(duration(case.duration_s));
    element
}

/// JUnit has fewer statuses than we have outcomes, so the outcome's name goes into `type`.
fn status_without_logs(test: &ReportedTest) -> TestCaseStatus {
    let mut status = match test.outcome {
        Outcome::Passed | Outcome::Flaky | Outcome::Xpassed => TestCaseStatus::success(),
        Outcome::Skipped | Outcome::Xfailed | Outcome::Waived | Outcome::Reused => {
            TestCaseStatus::skipped()
        }
        Outcome::Failed | Outcome::TimedOut | Outcome::Crashed => {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
        Outcome::NotRun => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    if test.outcome != Outcome::Passed {
        let message = test.reason.as_deref().unwrap_or(test.outcome.name());
        status.set_type(test.outcome.name());
        status.set_message(printable(message));
    }
    status
}

/// A failed attempt other than the one that decided the test's outcome.
fn rerun(attempt: &ReportedAttempt, logs: LogReader) -> TestRerun {
    let mut rerun = TestRerun::new(NonSuccessKind::Failure);
    rerun.set_type(Outcome::from(attempt.ending).name());
    rerun.message = attempt.reason.as_deref().map(printable).map(Into::into);
    rerun.stack_trace = attempt_output(attempt, logs).map(Into::into);
    rerun.system_err = server_logs(attempt, logs).map(Into::into);
    rerun
}

fn attempt_output(attempt: &ReportedAttempt, logs: LogReader) -> Option<String> {
    let span = attempt.output.as_ref()?;
    Some(logs(Some(&attempt.part), span))
}

/// What the test's servers logged during the attempt, each under its name.
fn server_logs(attempt: &ReportedAttempt, logs: LogReader) -> Option<String> {
    if attempt.server_logs.is_empty() {
        return None;
    }
    let mut text = String::new();
    for (server, span) in &attempt.server_logs {
        let log = logs(Some(&attempt.part), span);
        text += &format!("log of server {}:\n{log}\n", printable(server));
    }
    Some(text)
}

fn fault_case(PartFault { fault, part }: &PartFault, logs: LogReader) -> TestCase {
    let name = match part {
        Some(part) => format!("{} ({part})", fault.code),
        None => fault.code.to_string(),
    };
    let mut case = error_case(&name, &fault.message);
    if let Some(span) = &fault.output {
        case.status.set_description(logs(part.as_deref(), span));
    }
    case
}

/// A test case that stands for an error of the run itself, since JUnit has no other place for one.
fn error_case(name: &str, message: &str) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_type("fault");
    status.set_message(printable(message));
    let mut case = TestCase::new(printable(name), status);
    case.set_classname("ci-run");
    case
}

fn printable_property((name, value): &Property) -> (String, String) {
    (printable(name), printable(value))
}

/// A number that is no valid duration, such as a negative one, becomes zero.
fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
