//! How far each part has come, as lines of text.

use std::collections::{BTreeMap, HashMap};

use crate::plan::format::{Leniency, Plan, part_name};
use crate::results::journal::fault::Severity;
use crate::results::journal::record::{Attempt, Record};
use crate::results::report::text::{because, counted, label, one_line, time};
use crate::results::verdict::{Outcome, outcome_under};

const BAR_WIDTH: usize = 16;
/// A narrower terminal gets no bar.
const BAR_NEEDS_COLUMNS: usize = 70;

pub struct Board {
    parts: BTreeMap<usize, Lane>,
    tests: HashMap<String, Test>,
    ended: usize,
    colour: bool,
}

/// A line for the log.
pub struct News {
    pub text: String,
    /// Worth keeping above the live lines too.
    pub notable: bool,
}

struct Test {
    /// The part whose plan holds it.
    home: usize,
    estimate_s: f64,
    starts: u32,
    is_running: bool,
    /// What its last attempt counted as.
    last: Option<Outcome>,
    waiver: Option<Leniency>,
}

#[derive(Default)]
struct Lane {
    ended: usize,
    failed: usize,
    /// Tests not yet ended, and the estimate of those and their set-up.
    left: usize,
    left_s: f64,
    doing: String,
    since: f64,
    /// The estimate of the running test.
    current_s: f64,
    finished: bool,
}

impl Board {
    pub fn new(plan: &Plan, parts: &[usize], colour: bool) -> Self {
        let mut board = Self {
            parts: BTreeMap::new(),
            tests: HashMap::new(),
            ended: 0,
            colour,
        };
        for (home, part) in plan
            .layout
            .parts
            .iter()
            .enumerate()
            .filter(|(index, _)| parts.contains(index))
        {
            let planned = || {
                part.tests
                    .iter()
                    .filter_map(|id| plan.tests.get_key_value(id))
            };
            // Shared set-up is spread over the tests, so that the time left ends at zero.
            let setup_s = (part.estimate_s
                - planned().map(|(_, test)| test.estimate_s).sum::<f64>())
            .max(0.0);
            for (id, test) in planned() {
                let estimate_s = test.estimate_s + setup_s / part.tests.len() as f64;
                let waiver = test.waiver.clone();
                board.tests.insert(
                    id.clone(),
                    Test {
                        home,
                        estimate_s,
                        starts: 0,
                        is_running: false,
                        last: None,
                        waiver,
                    },
                );
            }
            let lane = Lane {
                left: part.tests.len(),
                left_s: part.estimate_s,
                ..Lane::default()
            };
            board.parts.insert(
                home,
                Lane {
                    doing: "waiting to start".into(),
                    ..lane
                },
            );
        }
        board
    }

    pub fn record(&mut self, part: usize, record: &Record, now: f64) -> Option<News> {
        let lane = self.parts.get_mut(&part)?;
        if let Some(doing) = activity(record) {
            (lane.doing, lane.since, lane.current_s) = (doing, now, 0.0);
        }
        lane.finished |= matches!(record, Record::Finish { .. });
        let (text, notable) = match record {
            Record::Start { test } => (self.start(part, test)?, true),
            Record::End(attempt) => self.end(attempt),
            Record::Waiting { .. } | Record::ServerStarting { .. } => {
                (one_line(&lane.doing), false)
            }
            Record::ServerReady { server, took_s } => (
                format!(
                    "server {} is ready after {}",
                    one_line(server),
                    time(*took_s)
                ),
                false,
            ),
            Record::Took { from, count } => (
                format!("took over {} from {from}", counted(*count, "test")),
                false,
            ),
            Record::Fault(fault) => {
                let kind = if fault.severity == Severity::Warning {
                    "warning"
                } else {
                    "fault"
                };
                (
                    format!("{kind}{}", because(fault.message.lines().next())),
                    true,
                )
            }
            _ => return None,
        };
        Some(News {
            text: format!("[{}] {text}", part_name(part)),
            notable,
        })
    }

    /// Moves a test that was taken over to this part, and announces a retry.
    fn start(&mut self, part: usize, id: &str) -> Option<String> {
        let test = self.tests.get_mut(id)?;
        test.starts += 1;
        test.is_running = true;
        if test.home != part && test.last.is_none() {
            self.parts.get_mut(&test.home)?.release(test.estimate_s);
            let lane = self.parts.get_mut(&part)?;
            (lane.left, lane.left_s, test.home) =
                (lane.left + 1, lane.left_s + test.estimate_s, part);
        }
        self.parts.get_mut(&part)?.current_s = test.estimate_s;
        test.last
            .is_some_and(Outcome::is_red)
            .then(|| format!("attempt {} of {}", test.starts, one_line(id)))
    }

    fn end(&mut self, attempt: &Attempt) -> (String, bool) {
        let (mut outcome, mut took) = (Outcome::from(attempt.ending), time(attempt.duration_s));
        if let Some(test) = self.tests.get_mut(&attempt.test) {
            outcome = outcome_under(
                test.waiver.as_ref(),
                attempt,
                std::mem::take(&mut test.is_running),
            );
            // Or the samples of a benchmark would look like one result, printed many times.
            if matches!(test.last, Some(Outcome::Passed | Outcome::Xpassed)) {
                took += &format!(", run {}", test.starts);
            }
            let before = test.last.replace(outcome);
            if let Some(lane) = self.parts.get_mut(&test.home) {
                if before.is_none() {
                    lane.release(test.estimate_s);
                    lane.ended += 1;
                    self.ended += 1;
                }
                lane.failed = lane.failed + usize::from(outcome.is_red())
                    - usize::from(before.is_some_and(Outcome::is_red));
            }
        }
        let (label, id, why) = (
            label(outcome, self.colour),
            one_line(&attempt.test),
            because(attempt.reason.as_deref()),
        );
        let text = format!(
            "{}/{} {label} {id} ({took}){why}",
            self.ended,
            self.tests.len()
        );
        (text, outcome.is_failure())
    }

    /// A line for each part, within the terminal's size: finished parts are the first to go.
    pub fn draw(&self, now: f64, rows: usize, columns: usize) -> String {
        let room = rows.saturating_sub(2).max(1);
        let crowded = self.parts.len() > room;
        let shown = self
            .parts
            .iter()
            .filter(|(_, lane)| !(crowded && lane.finished))
            .take(room);
        let name_width = self
            .parts
            .keys()
            .next_back()
            .map_or(0, |&last| part_name(last).len());
        let mut lines: Vec<String> = shown
            .map(|(&index, lane)| {
                format!(
                    "{:name_width$} {}",
                    part_name(index),
                    lane.draw(now, columns)
                )
            })
            .collect();
        if crowded {
            lines.push(format!("and {} more parts", self.parts.len() - lines.len()));
        }
        let cut: Vec<_> = lines
            .iter()
            .map(|line| console::truncate_str(line, columns.saturating_sub(1), ""))
            .collect();
        cut.join("\n")
    }
}

impl Lane {
    fn release(&mut self, estimate_s: f64) {
        self.left -= 1;
        self.left_s -= estimate_s;
    }

    fn draw(&self, now: f64, columns: usize) -> String {
        let total = self.ended + self.left;
        let mut line = String::new();
        if columns >= BAR_NEEDS_COLUMNS {
            let full = (self.ended * BAR_WIDTH)
                .checked_div(total)
                .unwrap_or(BAR_WIDTH);
            line += &format!("[{:BAR_WIDTH$}] ", "=".repeat(full));
        }
        line += &format!("{:>7}", format!("{}/{total}", self.ended));
        if self.failed > 0 {
            line += &format!(", {} failed", self.failed);
        }
        if self.finished {
            return line + "  done";
        }
        let spent = now - self.since;
        let left = coarse((self.left_s - spent.min(self.current_s)).ceil());
        let spent = if spent >= 2.0 {
            format!("({}) ", coarse(spent))
        } else {
            String::new()
        };
        format!("{line}  {left} left  {spent}{}", one_line(&self.doing))
    }
}

/// What a part does from this record on.
fn activity(record: &Record) -> Option<String> {
    Some(match record {
        Record::Waiting { reason } => format!("waiting: {reason}"),
        Record::ServerStarting { server, .. } => format!("starting server {server}"),
        Record::WorkerStarting { suite } => format!("starting a worker for {suite}"),
        Record::Start { test } => test.clone(),
        Record::End(_) => String::new(),
        _ => return None,
    })
}

/// Whole seconds, which do not flicker.
fn coarse(seconds: f64) -> String {
    if seconds < 60.0 {
        format!("{}s", seconds as u64)
    } else {
        time(seconds)
    }
}
