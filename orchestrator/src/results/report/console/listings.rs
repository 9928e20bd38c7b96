//! The first half of a run's summary, which lists its failures, faults, leaks and the like.

use std::collections::HashMap;

use console::Color;
use indexmap::{IndexMap, IndexSet};

use super::colour::Colouring;
use crate::host::text::counted;
use crate::host::text::{human_duration, one_line, quote_lines, reason_suffix};
use crate::plan::format::KnownResult;
use crate::results::causes::{Cause, Member, group_by_cause};
use crate::results::journal::fault::Fault;
use crate::results::journal::fault::Severity;
use crate::results::report::logs::LogReader;
use crate::results::verdict::{
    Leak, Outcome, PartFault, PartProfile, Report, ReportedAttempt, ReportedTest,
};
use crate::runners::frame::Frame;

/// Only this many causes, and as many faults, are shown with their output.
const MAX_WITH_OUTPUT: usize = 20;
/// A list is cut off after this many items.
const MAX_ITEMS: usize = 100;
const MAX_TESTS_OF_A_CAUSE: usize = 20;
/// A list within an item, such as the tests that did not run for one reason, is cut off sooner.
const MAX_SUB_ITEMS: usize = 5;
/// This many lines are quoted from the start and from the end of a test's output or a fault's
/// message.
const OUTPUT_HEAD_LINES: usize = 30;
const OUTPUT_TAIL_LINES: usize = 90;
/// This many lines are quoted from the end of a server's or a fault's log.
const LOG_TAIL_LINES: usize = 30;

/// The causes whose output the console has shown, each with the stage for which it did.
#[derive(Default)]
pub struct ShownCauses(HashMap<(Outcome, String), String>);

/// Renders every list that has items, each after a blank line.
pub fn render(
    report: &Report,
    logs: LogReader,
    colouring: Colouring,
    shown: &mut ShownCauses,
) -> String {
    let causes = group_by_cause([report.tests.as_slice()]);
    let mut writer = ListWriter {
        logs,
        colouring,
        text: String::new(),
    };
    writer.list(&causes, |writer, index, cause| {
        writer.cause(
            index,
            cause,
            shown.0.get(&(cause.outcome, cause.key.clone())),
        );
    });
    for cause in causes.into_iter().take(MAX_WITH_OUTPUT) {
        let key = (cause.outcome, cause.key);
        shown.0.entry(key).or_insert_with(|| report.stage.clone());
    }
    writer.list(&alike_faults(report), |writer, index, alike| {
        writer.fault(index, alike)
    });
    writer.list(&report.leaks, |writer, _, leak| writer.leak(leak));
    writer.list(&report.profiles, |writer, _, profile| {
        writer.profile(profile)
    });
    writer.list(&report.skipped_files, |writer, _, file| {
        writer.skipped_file(file)
    });
    if writer.text.ends_with("\n\n") {
        writer.text.pop();
    }
    writer.text
}

/// A server that cannot start gives every part the same fault, which is shown once.
fn alike_faults(report: &Report) -> Vec<Vec<&PartFault>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for listed in &report.faults {
        let Fault { code, message, .. } = &listed.fault;
        let key = (code.to_string(), message, listed.fault.is_red());
        groups.entry(key).or_default().push(listed);
    }
    groups.into_values().collect()
}

struct ListWriter<'a> {
    logs: LogReader<'a>,
    colouring: Colouring,
    text: String,
}

impl ListWriter<'_> {
    /// Writes a blank line and the first items, if there are any. `write_item` also receives each
    /// item's index.
    fn list<T>(&mut self, items: &[T], write_item: impl Fn(&mut Self, usize, &T)) {
        if items.is_empty() {
            return;
        }
        if !self.text.ends_with("\n\n") {
            self.line("");
        }
        for (index, item) in items.iter().take(MAX_ITEMS).enumerate() {
            write_item(self, index, item);
        }
        self.count_left_out(items.len(), MAX_ITEMS);
    }

    /// The first test of a cause stands for all, and the others are only named.
    fn cause(&mut self, index: usize, cause: &Cause, shown_for_stage: Option<&String>) {
        if cause.outcome == Outcome::NotRun && cause.members.len() > 1 {
            self.not_run(cause);
            return;
        }
        let first = cause.first();
        let shows_output = cause.outcome.is_failure() && index < MAX_WITH_OUTPUT;
        self.test_heading(first);
        if let Some(place) = first.place() {
            self.frame("at", &place.at);
            if let Some(caller) = &place.called_from {
                self.frame("from", caller);
            }
        }
        if shows_output && let Some(stage) = shown_for_stage {
            self.line(&format!(
                "  its output is like that in {}, above",
                one_line(stage)
            ));
        } else if shows_output && let Some(attempt) = first.deciding_attempt() {
            self.attempt_output(attempt);
        }
        self.other_tests_of(cause);
        if shows_output {
            self.line("");
        }
    }

    fn frame(&mut self, preposition: &str, frame: &Frame) {
        let code = reason_suffix(Some(frame.code.as_str()).filter(|code| !code.is_empty()));
        self.line(&format!(
            "  {preposition} {}{code}",
            one_line(&frame.to_string())
        ));
    }

    fn other_tests_of(&mut self, cause: &Cause) {
        let others = &cause.members[1..];
        if others.is_empty() {
            return;
        }
        let count = counted(others.len(), "more test");
        self.line(&format!("  the same cause in {count}:"));
        for Member { test, .. } in others.iter().take(MAX_TESTS_OF_A_CAUSE) {
            let own_reason = test
                .reason
                .as_deref()
                .filter(|_| test.reason != cause.first().reason);
            self.line(&format!(
                "  - {}{}",
                one_line(&test.id),
                reason_suffix(own_reason)
            ));
        }
        self.count_left_out(others.len(), MAX_TESTS_OF_A_CAUSE);
    }

    fn test_heading(&mut self, test: &ReportedTest) {
        let label = self.colouring.outcome_label(test.outcome);
        let id = one_line(&test.id);
        let context = match &test.part {
            Some(part) if test.attempts > 1 => format!(" ({part}, {} attempts)", test.attempts),
            Some(part) => format!(" ({part}, {})", human_duration(test.duration_s)),
            None => String::new(),
        };
        let reason = reason_suffix(test.reason.as_deref());
        self.line(&format!("{label} {id}{context}{reason}"));
    }

    /// Quotes what the test printed, and what its servers logged meanwhile.
    fn attempt_output(&mut self, attempt: &ReportedAttempt) {
        if let Some(span) = &attempt.output {
            let output = (self.logs)(Some(&attempt.part), span);
            self.text += &quote_lines(&output, OUTPUT_HEAD_LINES, OUTPUT_TAIL_LINES);
        }
        for (server, span) in &attempt.server_logs {
            if span.end > span.start {
                let log = (self.logs)(Some(&attempt.part), span);
                self.line(&format!("  log of server {} meanwhile:", one_line(server)));
                self.text += &quote_lines(&log, 0, LOG_TAIL_LINES);
            }
        }
    }

    fn not_run(&mut self, cause: &Cause) {
        let label = self.colouring.outcome_label(Outcome::NotRun);
        let count = cause.members.len();
        let reason = reason_suffix(cause.first().reason.as_deref());
        self.line(&format!("{label} {count} tests{reason}"));
        for member in cause.members.iter().take(MAX_SUB_ITEMS) {
            self.line(&format!("  - {}", one_line(&member.test.id)));
        }
        self.count_left_out(count, MAX_SUB_ITEMS);
    }

    fn fault(&mut self, index: usize, alike: &[&PartFault]) {
        let PartFault { fault, part } = alike[0];
        let label = match fault.severity {
            Severity::Warning => self.colouring.bold("WARNING", Color::Yellow),
            Severity::Error => self.colouring.bold("FAULT", Color::Red),
            Severity::Machine => self.colouring.bold("MACHINE FAULT", Color::Red),
        };
        let parts: IndexSet<_> = alike
            .iter()
            .filter_map(|listed| listed.part.as_deref())
            .collect();
        let context = if parts.is_empty() {
            String::new()
        } else {
            format!(" ({})", Vec::from_iter(parts).join(", "))
        };
        let (first_line, other_lines) = fault
            .message
            .split_once('\n')
            .unwrap_or((&fault.message, ""));
        let heading = one_line(&format!("{}{context}: {first_line}", fault.code));
        self.line(&format!("{label} {heading}"));
        self.text += &quote_lines(other_lines, OUTPUT_HEAD_LINES, OUTPUT_TAIL_LINES);

        if index < MAX_WITH_OUTPUT
            && let Some(span) = &fault.output
        {
            let log = (self.logs)(part.as_deref(), span);
            self.text += &quote_lines(&log, 0, LOG_TAIL_LINES);
        }
    }

    fn leak(&mut self, leak: &Leak) {
        let label = self.colouring.bold("LEAK", Color::Yellow);
        let message = format!(
            "{} ({}) left processes running, which ci-run ended",
            leak.by, leak.part
        );
        self.line(&format!("{label} {}", one_line(&message)));
        self.text += &quote_lines(&leak.processes.join("\n"), MAX_SUB_ITEMS, 0);
    }

    fn profile(&mut self, PartProfile { part, profile }: &PartProfile) {
        let test = one_line(&profile.test);
        self.line(&format!("profile of {test} on server {}", profile.server));
        for file in profile.files.iter().take(MAX_SUB_ITEMS) {
            let path = one_line(&format!("{part}/{file}"));
            self.line(&format!("  {path}"));
        }
        self.count_left_out(profile.files.len(), MAX_SUB_ITEMS);
    }

    fn skipped_file(&mut self, file: &KnownResult) {
        let name = one_line(&file.id);
        let reason = reason_suffix(file.reason.as_deref());
        self.line(&format!("skipped at import: {name}{reason}"));
    }

    /// Ends a list of `total` items that was cut off after `limit`.
    fn count_left_out(&mut self, total: usize, limit: usize) {
        if total > limit {
            self.line(&format!("  and {} more, in report.json", total - limit));
        }
    }

    fn line(&mut self, line: &str) {
        self.text += line;
        self.text.push('\n');
    }
}
