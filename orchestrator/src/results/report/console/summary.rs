//! The summary at the end of a run. People read a log from its end, so the details come first and
//! the verdict last.

use console::Color;

use super::colour::Colouring;
pub use super::listings::ShownCauses;
use super::red_tests;
use super::totals::totals;
use super::{listings, perf};
use crate::host::text::{counted, human_duration, one_line, shell_quote};
use crate::results::journal::record::Stop;
use crate::results::report::logs::LogReader;
use crate::results::report::repro::{parts_to_repeat, repro_command};
use crate::results::verdict::AffectedSummary;
use crate::results::verdict::{Drift, PartSummary, Report, Verdict};

/// More commands than this would push the red tests off the last screen.
const MAX_REPRO_COMMANDS: usize = 4;

/// `folder` is the run's folder, as the user would type it.
pub fn render(
    report: &Report,
    folder: &str,
    logs: LogReader,
    colouring: Colouring,
    shown: &mut ShownCauses,
) -> String {
    let mut text = listings::render(report, logs, colouring, shown);
    if !report.parts.is_empty() {
        text.push('\n');
        text += &parts_table(&report.parts);
        if let Some(drift) = &report.drift {
            text += &drift_note(drift);
        }
    }
    text.push('\n');
    text += &red_tests::render(&[report], false, colouring);
    text += &caveats(report, colouring);
    text += &savings(report.affected.as_ref());
    text += &metric_totals(report);
    if let Some(cases) = report.case_totals() {
        text += &format!("cases in commands: {cases}\n");
    }
    text += &next_steps(report, folder);

    let verdict = verdict_label(report, colouring);
    text += &format!("stage {}: {verdict}\n", one_line(&report.stage));
    text += &totals(&report.totals);
    text.push('\n');
    text
}

/// A row for each part, with its number of tests and its estimated and real time.
fn parts_table(parts: &[PartSummary]) -> String {
    let width = parts.iter().map(|part| part.name.len()).max().unwrap_or(0);
    let mut table = format!(
        "{:width$}  {:>6}  {:>9}  {:>8}\n",
        "part", "tests", "estimated", "real"
    );
    for part in parts {
        let estimated = human_duration(part.estimate_s);
        let real = part.real_s.map_or("-".into(), human_duration);
        table += &format!(
            "{:width$}  {:>6}  {estimated:>9}  {real:>8}",
            part.name, part.started
        );
        if part.started != part.planned {
            table += &format!("  ({} planned)", part.planned);
        }
        table.push('\n');
    }
    table
}

fn drift_note(drift: &Drift) -> String {
    let tests = counted(drift.tests, "test");
    let recorded = human_duration(drift.recorded_s);
    let real = human_duration(drift.real_s);
    format!(
        "note: recorded durations are far off for {tests} ({recorded} recorded, {real} real); \
         refresh them with --store-durations\n"
    )
}

/// The reasons why even a green verdict would not prove the stage.
fn caveats(report: &Report, colouring: Colouring) -> String {
    let mut text = String::new();
    if let Some(reason) = &report.degraded_reason {
        let label = colouring.bold("degraded", Color::Yellow);
        text += &format!("{label}: {}\n", one_line(reason));
    }
    if report.partial {
        let label = colouring.bold("partial", Color::Yellow);
        text += &format!("{label}: this run does not prove the whole stage\n");
    }
    text
}

/// What `--affected` saved, and each escape that an audit found.
pub(super) fn savings(summary: Option<&AffectedSummary>) -> String {
    let Some(summary) = summary else {
        return String::new();
    };
    let mut text = summary.describe() + "\n";
    for id in &summary.escapes {
        text += &format!(
            "escape: {} is red, and would have been reused\n",
            one_line(id)
        );
    }
    text
}

/// The line that counts the verdicts of the benchmarks' metrics, if there are any.
fn metric_totals(report: &Report) -> String {
    let comparisons: Vec<_> = report
        .benchmarks
        .iter()
        .flat_map(|benchmark| &benchmark.comparisons)
        .collect();
    if comparisons.is_empty() {
        return String::new();
    }
    perf::totals(&comparisons)
}

/// Where the reports are, and the commands that look further into what went wrong.
fn next_steps(report: &Report, folder: &str) -> String {
    let quoted_folder = shell_quote(folder);
    let mut text = format!("reports: {quoted_folder}\n");

    let has_red_metric = report
        .benchmarks
        .iter()
        .flat_map(|benchmark| &benchmark.comparisons)
        .any(|comparison| comparison.is_red());
    if has_red_metric {
        text += &format!(
            "to profile its server, if it has one: ci-run --failed {quoted_folder} --profiler\n"
        );
    }
    // The folder of one job of a shared run is gone with its machine.
    if report.has_failed_test() && report.shared_run.is_none() {
        text += &format!("to run the red tests: ci-run --failed {quoted_folder}\n");
        if report.commit.is_some() {
            text += &triage_hint(&quoted_folder);
        }
    }
    let parts = parts_to_repeat(report);
    for part in parts.iter().take(MAX_REPRO_COMMANDS) {
        text += &format!("to repeat: {}\n", repro_command(report, folder, part));
    }
    if parts.len() > MAX_REPRO_COMMANDS {
        text += &format!(
            "  and likewise {}\n",
            parts[MAX_REPRO_COMMANDS..].join(", ")
        );
    }
    text
}

pub(super) fn triage_hint(quoted_folder: &str) -> String {
    format!("to see if your change is the cause: ci-run triage {quoted_folder}\n")
}

fn verdict_label(report: &Report, colouring: Colouring) -> String {
    match report.verdict {
        Verdict::Passed => colouring.bold("PASSED", Color::Green),
        Verdict::Failed => colouring.bold("FAILED", Color::Red),
        Verdict::MachineFault => colouring.bold("MACHINE FAULT", Color::Red),
        Verdict::Cancelled => match report.stopped {
            Some(Stop::Signal(number)) => {
                colouring.bold(&format!("CANCELLED by signal {number}"), Color::Red)
            }
            _ => colouring.bold("CANCELLED", Color::Red),
        },
    }
}
