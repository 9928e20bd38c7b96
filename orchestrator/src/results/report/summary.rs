//! What the console says at the end. The closing lines matter most, so details come first.

use std::collections::{BTreeMap, BTreeSet};

use console::Color;
use indexmap::IndexMap;

use super::Logs;
use super::text::{because, counted, label, one_line, quoted, shell_word, time};
use crate::results::journal::fault::Severity;
use crate::results::journal::record::Stop;
use crate::results::verdict::{Detail, Outcome, PartFault, PartProfile, Report, Row, Verdict};

/// Failures and faults past this many are shown without their output.
const WITH_OUTPUT: usize = 20;
/// A list ends after this many lines, and the tests of one reason after so many.
const LISTED: usize = 100;
const LISTED_ALIKE: usize = 5;
const HEAD_LINES: usize = 30;
const TAIL_LINES: usize = 90;
const LOG_LINES: usize = 30;

struct Summary<'a> {
    report: &'a Report,
    logs: Logs<'a>,
    colour: bool,
    text: String,
}

/// `folder` is the run's, as the user would type it.
pub fn render(report: &Report, folder: &str, logs: Logs, colour: bool) -> String {
    let mut summary = Summary {
        report,
        logs,
        colour,
        text: String::new(),
    };
    summary.failures();
    summary.not_run();
    summary.flaky();
    summary.faults();
    summary.notes();
    summary.parts();
    summary.closing(folder);
    summary.text
}

impl<'a> Summary<'a> {
    fn failures(&mut self) {
        self.list(self.rows(Outcome::is_failure), |summary, index, row| {
            summary.gap(index <= WITH_OUTPUT);
            summary.heading(row);
            if let Some(detail) = row.deciding_attempt().filter(|_| index < WITH_OUTPUT) {
                summary.output(detail);
            }
        });
    }

    fn not_run(&mut self) {
        let mut by_reason: IndexMap<Option<&str>, Vec<&Row>> = IndexMap::new();
        for row in self.rows(|outcome| outcome == Outcome::NotRun) {
            by_reason
                .entry(row.reason.as_deref())
                .or_default()
                .push(row);
        }
        self.list(
            by_reason.into_iter().collect(),
            |summary, index, (reason, rows)| {
                summary.gap(index == 0);
                if let [only] = rows[..] {
                    return summary.heading(only);
                }
                summary.say(format!(
                    "{} {} tests{}",
                    label(Outcome::NotRun, summary.colour),
                    rows.len(),
                    because(reason)
                ));
                for row in rows.iter().take(LISTED_ALIKE) {
                    summary.say(format!("  - {}", one_line(&row.id)));
                }
                summary.more(rows.len(), LISTED_ALIKE);
            },
        );
    }

    fn flaky(&mut self) {
        self.list(
            self.rows(|outcome| outcome == Outcome::Flaky),
            |summary, index, row| {
                summary.gap(index == 0);
                summary.heading(row);
            },
        );
    }

    fn faults(&mut self) {
        self.list(
            self.report.faults.iter().collect(),
            |summary, index, PartFault { fault, part }| {
                let kind = match fault.severity {
                    Severity::Warning => summary.paint("WARNING", Color::Yellow),
                    Severity::Error => summary.paint("FAULT", Color::Red),
                    Severity::Machine => summary.paint("MACHINE FAULT", Color::Red),
                };
                let place = part
                    .as_ref()
                    .map(|part| format!(" ({part})"))
                    .unwrap_or_default();
                let (first, rest) = fault
                    .message
                    .split_once('\n')
                    .unwrap_or((&fault.message, ""));
                summary.gap(index == 0);
                summary.say(format!(
                    "{kind} {}",
                    one_line(&format!("{}{place}: {first}", fault.code))
                ));
                summary.text += &quoted(rest, HEAD_LINES, TAIL_LINES);
                if let Some(span) = fault.output.as_ref().filter(|_| index < WITH_OUTPUT) {
                    summary.text += &quoted(&(summary.logs)(part.as_deref(), span), 0, LOG_LINES);
                }
            },
        );
    }

    fn notes(&mut self) {
        let report = self.report;
        self.list(report.leaks.iter().collect(), |summary, index, leak| {
            summary.gap(index == 0);
            let what = format!(
                "{} ({}) left processes running, which ci-run ended",
                leak.by, leak.part
            );
            summary.say(format!(
                "{} {}",
                summary.paint("LEAK", Color::Yellow),
                one_line(&what)
            ));
            summary.text += &quoted(&leak.processes.join("\n"), LISTED_ALIKE, 0);
        });
        self.list(
            report.profiles.iter().collect(),
            |summary, index, PartProfile { part, profile }| {
                summary.gap(index == 0);
                summary.say(format!(
                    "profile of {} on server {}",
                    one_line(&profile.test),
                    profile.server
                ));
                for file in profile.files.iter().take(LISTED_ALIKE) {
                    summary.say(format!("  {}", one_line(&format!("{part}/{file}"))));
                }
                summary.more(profile.files.len(), LISTED_ALIKE);
            },
        );
        self.list(
            report.skipped_files.iter().collect(),
            |summary, index, file| {
                summary.gap(index == 0);
                summary.say(format!(
                    "skipped at import: {}{}",
                    one_line(&file.id),
                    because(file.reason.as_deref())
                ));
            },
        );
    }

    fn parts(&mut self) {
        let parts = &self.report.parts;
        if parts.is_empty() {
            return;
        }
        let width = parts.iter().map(|part| part.name.len()).max().unwrap_or(0);
        self.say(format!(
            "\n{:width$}  {:>6}  {:>9}  {:>8}",
            "part", "tests", "estimated", "real"
        ));
        for part in parts {
            let (estimate, real) = (time(part.estimate_s), part.real_s.map_or("-".into(), time));
            let planned = if part.started == part.planned {
                String::new()
            } else {
                format!("  ({} planned)", part.planned)
            };
            self.say(format!(
                "{:width$}  {:>6}  {estimate:>9}  {real:>8}{planned}",
                part.name, part.started
            ));
        }
        if let Some(drift) = &self.report.drift {
            let (tests, real, recorded) = (
                counted(drift.tests, "test"),
                time(drift.real_s),
                time(drift.recorded_s),
            );
            self.say(format!(
                "note: recorded durations are far off for {tests} ({recorded} recorded, {real} real); \
                 refresh them with --store-durations"
            ));
        }
    }

    fn closing(&mut self, folder: &str) {
        let report = self.report;
        let (as_typed, folder) = (folder, shell_word(folder));
        self.gap(true);
        if let Some(why) = &report.degraded_reason {
            self.say(format!(
                "{}: {}",
                self.paint("degraded", Color::Yellow),
                one_line(why)
            ));
        }
        if report.partial {
            self.say(format!(
                "{}: this run does not prove the whole stage",
                self.paint("partial", Color::Yellow)
            ));
        }
        let comparisons: Vec<_> = report
            .benchmarks
            .iter()
            .flat_map(|benchmark| &benchmark.comparisons)
            .collect();
        if !comparisons.is_empty() {
            self.text += &super::perf::totals(&comparisons);
        }
        self.say(format!("reports: {folder}"));
        if comparisons.iter().any(|one| one.is_red()) {
            self.say(format!(
                "to profile its server, if it has one: ci-run --failed {folder} --profiler"
            ));
        }
        for part in parts_to_repeat(report) {
            self.say(format!("to repeat: {}", repro_line(as_typed, part)));
        }
        let verdict = match (report.verdict, report.stopped) {
            (Verdict::Passed, _) => self.paint("PASSED", Color::Green),
            (Verdict::Failed, _) => self.paint("FAILED", Color::Red),
            (Verdict::MachineFault, _) => self.paint("MACHINE FAULT", Color::Red),
            (_, Some(Stop::Signal(number))) => {
                self.paint(&format!("CANCELLED by signal {number}"), Color::Red)
            }
            (Verdict::Cancelled, _) => self.paint("CANCELLED", Color::Red),
        };
        self.say(format!("stage {}: {verdict}", one_line(&report.stage)));
        self.say(totals(&report.totals));
    }

    fn heading(&mut self, row: &Row) {
        let place = match (&row.part, row.attempts) {
            (Some(part), 2..) => format!(" ({part}, {} attempts)", row.attempts),
            (Some(part), _) => format!(" ({part}, {})", time(row.duration_s)),
            (None, _) => String::new(),
        };
        let (outcome, why) = (
            label(row.outcome, self.colour),
            because(row.reason.as_deref()),
        );
        self.say(format!("{outcome} {}{place}{why}", one_line(&row.id)));
    }

    fn output(&mut self, detail: &Detail) {
        let read = |span| (self.logs)(Some(&detail.part), span);
        let mut text = detail
            .output
            .as_ref()
            .map(|span| quoted(&read(span), HEAD_LINES, TAIL_LINES))
            .unwrap_or_default();
        for (server, span) in detail
            .server_logs
            .iter()
            .filter(|(_, span)| span.end > span.start)
        {
            text += &format!(
                "  log of server {} meanwhile:\n{}",
                one_line(server),
                quoted(&read(span), 0, LOG_LINES)
            );
        }
        self.text += &text;
    }

    fn rows(&self, wanted: impl Fn(Outcome) -> bool) -> Vec<&'a Row> {
        self.report
            .tests
            .iter()
            .filter(|row| wanted(row.outcome))
            .collect()
    }

    fn list<T>(&mut self, items: Vec<T>, show: impl Fn(&mut Self, usize, T)) {
        let count = items.len();
        for (index, item) in items.into_iter().take(LISTED).enumerate() {
            show(self, index, item);
        }
        self.more(count, LISTED);
    }

    fn more(&mut self, count: usize, shown: usize) {
        if count > shown {
            self.say(format!("  and {} more, in report.json", count - shown));
        }
    }

    fn gap(&mut self, wanted: bool) {
        if wanted {
            self.text.push('\n');
        }
    }

    fn say(&mut self, line: String) {
        self.text += &line;
        self.text.push('\n');
    }

    fn paint(&self, text: &str, colour: Color) -> String {
        console::style(text)
            .fg(colour)
            .bold()
            .force_styling(self.colour)
            .to_string()
    }
}

pub fn repro_line(folder: &str, part: &str) -> String {
    format!(
        "ci-run repro {} --part {}",
        shell_word(folder),
        part.trim_start_matches("part")
    )
}

/// The parts in which something went wrong, and which left a journal to repeat.
pub fn parts_to_repeat(report: &Report) -> Vec<&str> {
    let red = report.tests.iter().filter(|row| row.outcome.is_red());
    let tests = red.filter_map(|row| {
        row.part
            .as_ref()
            .or(row.details.last().map(|detail| &detail.part))
    });
    let faults = report
        .faults
        .iter()
        .filter(|listed| listed.fault.severity != Severity::Warning);
    let blamed: BTreeSet<&String> = tests
        .chain(faults.filter_map(|listed| listed.part.as_ref()))
        .collect();
    let wanted =
        |name| blamed.contains(name) || (blamed.is_empty() && report.verdict == Verdict::Failed);
    report
        .parts
        .iter()
        .filter(|part| part.real_s.is_some() && wanted(&part.name))
        .map(|part| &*part.name)
        .collect()
}

/// Never coloured, and always with the first three counts, for scripts. `failed` counts every red outcome.
pub fn totals(totals: &BTreeMap<Outcome, usize>) -> String {
    let count = |outcome| totals.get(&outcome).copied().unwrap_or(0);
    let named = |wanted: &dyn Fn(Outcome) -> bool| -> Vec<String> {
        let rest = totals
            .iter()
            .filter(|&(&outcome, _)| outcome > Outcome::Skipped && wanted(outcome));
        rest.map(|(outcome, count)| format!("{count} {}", outcome.name()))
            .collect()
    };
    let red: usize = totals
        .iter()
        .filter(|(outcome, _)| outcome.is_red())
        .map(|(_, count)| count)
        .sum();
    let mut line = format!(
        "{} passed, {red} failed, {} skipped",
        count(Outcome::Passed),
        count(Outcome::Skipped)
    );
    for green in named(&|outcome| !outcome.is_red()) {
        line += &format!(", {green}");
    }
    match named(&Outcome::is_red) {
        kinds if kinds.is_empty() => line,
        kinds => format!("{line} (among the failed: {})", kinds.join(", ")),
    }
}
