//! Follows the journals' records during a run, and turns them into progress lines.
//!
//! There are two kinds of line: a log line for each event, and the live lines, one for each part,
//! which a terminal redraws.

use crate::plan::format::PlannedTest;
use std::collections::{BTreeMap, HashMap};

use super::colour::Colouring;
use super::part_progress::PartProgress;
use crate::host::text::{counted, human_duration, one_line, reason_suffix};
use crate::plan::format::{FailureWaiver, Part, Plan, part_name};
use crate::results::journal::fault::Fault;
use crate::results::journal::record::{Attempt, Record};
use crate::results::verdict::{Outcome, outcome_with_waiver};

/// The progress of the parts that run here, and of their tests.
pub struct Board {
    /// By the part's number in the plan.
    parts: BTreeMap<usize, PartProgress>,
    /// By the test's id.
    tests: HashMap<String, TestProgress>,
    /// The number of tests, in all parts, whose first attempt is over.
    done: usize,
    colouring: Colouring,
}

/// The line that reports one event.
pub struct LogLine {
    pub text: String,
    /// Whether the line is printed even on a terminal, above the live lines.
    pub is_notable: bool,
    /// Whether the line reports a green attempt, which `-q` drops.
    pub is_of_green_test: bool,
}

impl LogLine {
    fn notable(text: String) -> Self {
        Self {
            text,
            is_notable: true,
            is_of_green_test: false,
        }
    }

    fn routine(text: String) -> Self {
        Self {
            text,
            is_notable: false,
            is_of_green_test: false,
        }
    }
}

/// A line about an attempt, as a pipeline reads it back from a job's log.
#[derive(Debug, PartialEq)]
pub struct AttemptLine<'l> {
    pub part: &'l str,
    /// How many of the job's tests have had an attempt, or `None` if the line begins a retry.
    pub done: Option<usize>,
    /// The line from the outcome on, if that is a failure.
    pub failure: Option<&'l str>,
}

impl<'l> AttemptLine<'l> {
    /// `line` must have no colours.
    pub fn parse(line: &'l str) -> Option<Self> {
        let (part, rest) = line.strip_prefix("[part")?.split_once("] ")?;
        let (first_word, result) = rest.split_once(' ')?;
        let done = match first_word {
            "attempt" => None,
            fraction => Some(fraction.split_once('/')?.0.parse().ok()?),
        };
        let failures = [Outcome::Failed, Outcome::TimedOut, Outcome::Crashed];
        let is_failure = failures
            .into_iter()
            .any(|outcome| result.starts_with(&Colouring::Off.outcome_label(outcome)));
        Some(Self {
            part,
            done,
            failure: is_failure.then_some(result),
        })
    }
}

struct TestProgress {
    /// The number of the part that counts this test: the planned one, or the one that took it over.
    part: usize,
    estimate_s: f64,
    start_count: u32,
    is_running: bool,
    /// What the test's latest attempt counted as, given its waiver.
    last_outcome: Option<Outcome>,
    waiver: Option<FailureWaiver>,
}

impl TestProgress {
    fn new(part: usize, test: &PlannedTest, setup_s: f64) -> Self {
        Self {
            part,
            estimate_s: test.estimate_s + setup_s,
            start_count: 0,
            is_running: false,
            last_outcome: None,
            waiver: test.waiver.clone(),
        }
    }
}

impl Board {
    /// `part_numbers` are the parts of the plan that run here.
    pub fn new(plan: &Plan, part_numbers: &[usize], colouring: Colouring) -> Self {
        let mut board = Self {
            parts: BTreeMap::new(),
            tests: HashMap::new(),
            done: 0,
            colouring,
        };
        for (number, part) in plan.partition.parts.iter().enumerate() {
            if part_numbers.contains(&number) {
                board.add_part(plan, number, part);
            }
        }
        board
    }

    fn add_part(&mut self, plan: &Plan, number: usize, part: &Part) {
        let planned_tests = part
            .tests
            .iter()
            .filter_map(|id| plan.tests.get_key_value(id));

        // Shared set-up is spread evenly over the tests, so that the time left ends at zero.
        let tests_s: f64 = planned_tests.clone().map(|(_, test)| test.estimate_s).sum();
        let setup_s = (part.estimate_s - tests_s).max(0.0);
        for (id, test) in planned_tests {
            let progress = TestProgress::new(number, test, setup_s / part.tests.len() as f64);
            self.tests.insert(id.clone(), progress);
        }
        let progress = PartProgress::new(part.tests.len(), part.estimate_s);
        self.parts.insert(number, progress);
    }

    /// Adds tests that a job of a shared run has taken on.
    pub fn add_tests(&mut self, part: usize, plan: &Plan, ids: &[&str]) {
        let Some(progress) = self.parts.get_mut(&part) else {
            return;
        };
        for &id in ids {
            let planned = &plan.tests[id];
            progress.add_remaining_test(planned.estimate_s);
            self.tests
                .insert(id.to_owned(), TestProgress::new(part, planned, 0.0));
        }
    }

    /// Removes tests that another job of a shared run has taken.
    pub fn remove_tests(&mut self, ids: &[&str]) {
        for &id in ids {
            if let Some(test) = self.tests.remove(id)
                && let Some(progress) = self.parts.get_mut(&test.part)
            {
                progress.remove_remaining_test(test.estimate_s);
            }
        }
    }

    /// Applies a record from the journal of `part`, and returns its log line if it has one.
    pub fn record(&mut self, part: usize, record: &Record, now: f64) -> Option<LogLine> {
        let progress = self.parts.get_mut(&part)?;
        if let Some(activity) = activity_after(record) {
            progress.begin_activity(activity, now);
        }
        let mut line = match record {
            Record::Start { test } => self.start_attempt(part, test)?,
            Record::End(attempt) => self.end_attempt(attempt),
            Record::Waiting { .. } | Record::ServerStarting { .. } => {
                LogLine::routine(one_line(progress.activity()))
            }
            Record::ServerReady { server, took_s } => {
                let server = one_line(server);
                LogLine::routine(format!(
                    "server {server} is ready after {}",
                    human_duration(*took_s)
                ))
            }
            Record::TookOver { from, count } => {
                let tests = counted(*count, "test");
                LogLine::routine(format!("took over {tests} from {from}"))
            }
            Record::Fault(fault) => fault_line(fault),
            Record::Finish { .. } => {
                progress.is_finished = true;
                return None;
            }
            _ => return None,
        };
        line.text = format!("[{}] {}", part_name(part), line.text);
        Some(line)
    }

    /// Returns a line only if the attempt is a retry.
    fn start_attempt(&mut self, part: usize, id: &str) -> Option<LogLine> {
        let test = self.tests.get_mut(id)?;
        test.start_count += 1;
        test.is_running = true;

        let is_taken_over = test.part != part && test.last_outcome.is_none();
        if is_taken_over {
            let old_part = self.parts.get_mut(&test.part)?;
            old_part.remove_remaining_test(test.estimate_s);
            let new_part = self.parts.get_mut(&part)?;
            new_part.add_remaining_test(test.estimate_s);
            test.part = part;
        }
        self.parts.get_mut(&part)?.running_estimate_s = test.estimate_s;

        let is_retry = test.last_outcome.is_some_and(Outcome::is_red);
        if !is_retry {
            return None;
        }
        let text = format!("attempt {} of {}", test.start_count, one_line(id));
        Some(LogLine::notable(text))
    }

    fn end_attempt(&mut self, attempt: &Attempt) -> LogLine {
        let mut outcome = Outcome::from(attempt.ending);
        let mut timing = human_duration(attempt.duration_s);
        if let Some(test) = self.tests.get_mut(&attempt.test) {
            outcome = outcome_with_waiver(test.waiver.as_ref(), attempt, test.is_running);
            test.is_running = false;
            let previous_outcome = test.last_outcome.replace(outcome);

            // Without this number, the samples of a benchmark would look like one result that was
            // printed many times.
            if matches!(previous_outcome, Some(Outcome::Passed | Outcome::Xpassed)) {
                timing += &format!(", run {}", test.start_count);
            }
            if let Some(part) = self.parts.get_mut(&test.part) {
                if previous_outcome.is_none() {
                    part.remove_remaining_test(test.estimate_s);
                    part.done += 1;
                    self.done += 1;
                }
                if outcome.is_red() {
                    part.failed += 1;
                }
                if previous_outcome.is_some_and(Outcome::is_red) {
                    part.failed -= 1;
                }
            }
        }

        let done = self.done;
        let total = self.tests.len();
        let label = self.colouring.outcome_label(outcome);
        let id = one_line(&attempt.test);
        let reason = reason_suffix(attempt.reason.as_deref());
        LogLine {
            text: format!("{done}/{total} {label} {id} ({timing}){reason}"),
            is_notable: outcome.is_failure(),
            is_of_green_test: !outcome.is_red(),
        }
    }

    /// The live lines for a terminal of this size. If the parts do not all fit, the finished ones
    /// are left out first.
    pub fn draw(&self, now: f64, rows: usize, columns: usize) -> String {
        let max_parts = rows.saturating_sub(2).max(1);
        let all_parts_fit = self.parts.len() <= max_parts;
        let shown_parts = self
            .parts
            .iter()
            .filter(|(_, part)| all_parts_fit || !part.is_finished)
            .take(max_parts);
        let highest_number = self.parts.keys().next_back();
        let name_width = highest_number.map_or(0, |&number| part_name(number).len());

        let mut lines = Vec::new();
        for (&number, part) in shown_parts {
            let name = part_name(number);
            lines.push(format!("{name:name_width$} {}", part.draw(now, columns)));
        }
        if !all_parts_fit {
            let left_out = self.parts.len() - lines.len();
            lines.push(format!("and {left_out} more parts"));
        }

        let truncated_lines: Vec<_> = lines
            .iter()
            .map(|line| console::truncate_str(line, columns.saturating_sub(1), ""))
            .collect();
        truncated_lines.join("\n")
    }
}

/// What a part is doing from this record on, or `None` if the record does not change that.
fn activity_after(record: &Record) -> Option<String> {
    match record {
        Record::Waiting { reason } => Some(format!("waiting: {reason}")),
        Record::ServerStarting { server, .. } => Some(format!("starting server {server}")),
        Record::WorkerStarting { suite } => Some(format!("starting a worker for {suite}")),
        Record::Start { test } => Some(test.clone()),
        Record::End(_) => Some(String::new()),
        _ => None,
    }
}

fn fault_line(fault: &Fault) -> LogLine {
    let kind = if fault.is_red() { "fault" } else { "warning" };
    let first_line = fault.message.lines().next();
    LogLine::notable(format!("{kind}{}", reason_suffix(first_line)))
}
