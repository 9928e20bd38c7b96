//! `junit.xml`, with retries as Maven Surefire writes them.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::Logs;
use super::text::{printable, shortened};
use crate::results::journal::fault::Severity;
use crate::results::verdict::{Detail, Outcome, PartFault, Report, Row, Verdict};
use crate::runners::ending::Property;
use crate::runners::runner::JunitNames;

/// All quoted logs share this many bytes equally, so that thousands of failures still give a file that loads.
const OUTPUT_BUDGET: usize = 16 << 20;
const LEAST_SHARE: usize = 200;

pub fn text(report: &Report, logs: Logs) -> Result<String, quick_junit::SerializeError> {
    let document = render(report, logs);
    // Jenkins' schema allows this count on a suite, but not on the root, where it stands first.
    Ok(document
        .to_string()?
        .replacen(&format!(r#" skipped="{}""#, document.skipped), "", 1))
}

pub fn render(report: &Report, logs: Logs) -> quick_junit::Report {
    render_within(OUTPUT_BUDGET, report, logs)
}

pub fn render_within(budget: usize, report: &Report, logs: Logs) -> quick_junit::Report {
    let quoted = report
        .tests
        .iter()
        .flat_map(quoted_attempts)
        .map(|detail| 1 + detail.server_logs.len());
    let share = (budget / (quoted.sum::<usize>() + report.faults.len()).max(1)).max(LEAST_SHARE);
    let logs: Logs = &|part, span| printable(&shortened(&logs(part, span), share));

    let mut suite = TestSuite::new(printable(&report.stage));
    suite.set_time(seconds(report.tests.iter().map(|row| row.duration_s).sum()));
    suite.add_property(("plan_id", printable(&report.plan_id).as_str()));
    suite.add_property(("partial", report.partial.to_string().as_str()));
    suite.add_properties(
        report
            .degraded_reason
            .iter()
            .map(|why| ("degraded".to_owned(), printable(why))),
    );
    suite.add_properties(report.properties.iter().map(printable_property));
    suite
        .test_cases
        .reserve_exact(report.tests.len() + report.faults.len() + 1);
    suite.add_test_cases(report.tests.iter().map(|row| test_case(row, logs)));
    for listed in &report.faults {
        if listed.fault.severity == Severity::Warning {
            suite.add_property(("warning", printable(&listed.fault.message).as_str()));
        } else {
            suite.add_test_case(fault_case(listed, logs));
        }
    }
    // A signal that came after the last test leaves nothing else red.
    if report.verdict != Verdict::Passed && suite.failures + suite.errors == 0 {
        suite.add_test_case(run_error("stopped", "the run was stopped before its end"));
    }
    let mut document = quick_junit::Report::new("ci-run");
    document.add_test_suite(suite);
    document
}

/// The attempts of a red or flaky test that have something to explain.
fn quoted_attempts(row: &Row) -> impl DoubleEndedIterator<Item = &Detail> {
    let shown = row.outcome.is_red() || row.outcome == Outcome::Flaky;
    row.details
        .iter()
        .filter(move |detail| shown && detail.ending.is_red())
}

fn test_case(row: &Row, logs: Logs) -> TestCase {
    let mut status = match row.outcome {
        Outcome::Passed | Outcome::Flaky | Outcome::Xpassed => TestCaseStatus::success(),
        Outcome::Skipped | Outcome::Xfailed | Outcome::Waived | Outcome::Reused => {
            TestCaseStatus::skipped()
        }
        Outcome::Failed | Outcome::TimedOut | Outcome::Crashed => {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
        Outcome::NotRun => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    if row.outcome != Outcome::Passed {
        status.set_type(row.outcome.name()).set_message(printable(
            row.reason.as_deref().unwrap_or(row.outcome.name()),
        ));
    }
    let deciding = row.deciding_attempt();
    let others =
        quoted_attempts(row).filter(|&detail| !deciding.is_some_and(|it| std::ptr::eq(it, detail)));
    status.add_reruns(
        others
            .filter(|detail| detail.is_failure())
            .map(|detail| rerun(detail, logs)),
    );
    if let Some(output) = deciding.and_then(|detail| output(detail, logs)) {
        status.set_description(output);
    }
    let JunitNames { class, name } = row.id.junit_names();
    let mut case = TestCase::new(printable(&name), status);
    case.set_classname(printable(&class))
        .set_time(seconds(row.duration_s));
    case.add_properties(row.properties.iter().map(printable_property));
    case.system_err = deciding
        .and_then(|detail| server_logs(detail, logs))
        .map(Into::into);
    case
}

fn printable_property((name, value): &Property) -> (String, String) {
    (printable(name), printable(value))
}

fn rerun(detail: &Detail, logs: Logs) -> TestRerun {
    let mut rerun = TestRerun::new(NonSuccessKind::Failure);
    rerun.set_type(Outcome::from(detail.ending).name());
    rerun.message = detail
        .reason
        .as_deref()
        .map(|reason| printable(reason).into());
    rerun.stack_trace = output(detail, logs).map(Into::into);
    rerun.system_err = server_logs(detail, logs).map(Into::into);
    rerun
}

fn output(detail: &Detail, logs: Logs) -> Option<String> {
    detail
        .output
        .as_ref()
        .map(|span| logs(Some(&detail.part), span))
}

fn server_logs(detail: &Detail, logs: Logs) -> Option<String> {
    (detail.server_logs.iter())
        .map(|(server, span)| {
            format!(
                "log of server {}:\n{}\n",
                printable(server),
                logs(Some(&detail.part), span)
            )
        })
        .reduce(|all, next| all + &next)
}

fn fault_case(PartFault { fault, part }: &PartFault, logs: Logs) -> TestCase {
    let name = part.as_ref().map_or(fault.code.to_string(), |part| {
        format!("{} ({part})", fault.code)
    });
    let mut case = run_error(&name, &fault.message);
    if let Some(span) = &fault.output {
        case.status.set_description(logs(part.as_deref(), span));
    }
    case
}

fn run_error(name: &str, message: &str) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_type("fault").set_message(printable(message));
    let mut case = TestCase::new(printable(name), status);
    case.set_classname("ci-run");
    case
}

fn seconds(value: f64) -> Duration {
    Duration::try_from_secs_f64(value).unwrap_or_default()
}
