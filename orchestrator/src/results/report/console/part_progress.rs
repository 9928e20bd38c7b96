//! How far one part has come, and the live line that shows it.

use crate::host::text::{human_duration, one_line};

const BAR_WIDTH: usize = 16;
/// A terminal that is narrower than this gets no bar.
const MIN_COLUMNS_FOR_BAR: usize = 70;
/// The time spent on the current activity is shown once it reaches this.
const MIN_SHOWN_ACTIVITY_S: f64 = 2.0;

pub struct PartProgress {
    /// The number of tests whose first attempt is over.
    pub done: usize,
    /// The number of tests whose latest attempt was red.
    pub failed: usize,
    /// The number of tests whose first attempt is still to end.
    remaining: usize,
    /// The estimated time of the remaining tests and their set-up.
    remaining_s: f64,
    /// What the part is doing, such as "starting server api" or the id of a test.
    activity: String,
    activity_started: f64,
    /// The estimated time of the running test, or zero if no test is running.
    pub running_estimate_s: f64,
    pub is_finished: bool,
}

impl PartProgress {
    pub fn new(test_count: usize, estimate_s: f64) -> Self {
        Self {
            done: 0,
            failed: 0,
            remaining: test_count,
            remaining_s: estimate_s,
            activity: "waiting to start".into(),
            activity_started: 0.0,
            running_estimate_s: 0.0,
            is_finished: false,
        }
    }

    pub fn activity(&self) -> &str {
        &self.activity
    }

    pub fn begin_activity(&mut self, activity: String, now: f64) {
        self.activity = activity;
        self.activity_started = now;
        self.running_estimate_s = 0.0;
    }

    pub fn add_remaining_test(&mut self, estimate_s: f64) {
        self.remaining += 1;
        self.remaining_s += estimate_s;
    }

    pub fn remove_remaining_test(&mut self, estimate_s: f64) {
        self.remaining -= 1;
        self.remaining_s -= estimate_s;
    }

    /// The part's line, without its name, for a terminal with this many columns.
    pub fn draw(&self, now: f64, columns: usize) -> String {
        let total = self.done + self.remaining;
        let mut line = String::new();
        if columns >= MIN_COLUMNS_FOR_BAR {
            // A part with no tests has a full bar.
            let filled = (self.done * BAR_WIDTH)
                .checked_div(total)
                .unwrap_or(BAR_WIDTH);
            line += &format!("[{:BAR_WIDTH$}] ", "=".repeat(filled));
        }
        let fraction = format!("{}/{total}", self.done);
        line += &format!("{fraction:>7}");
        if self.failed > 0 {
            line += &format!(", {} failed", self.failed);
        }
        if self.is_finished {
            return line + "  done";
        }

        // The time left counts down while a test runs, but by no more than that test's estimate.
        let activity_s = now - self.activity_started;
        let left_s = self.remaining_s - activity_s.min(self.running_estimate_s);
        line += &format!("  {} left  ", coarse_duration(left_s.ceil()));
        if activity_s >= MIN_SHOWN_ACTIVITY_S {
            line += &format!("({}) ", coarse_duration(activity_s));
        }
        line + &one_line(&self.activity)
    }
}

/// A duration with no fraction of a second, which would flicker on a line that is redrawn.
fn coarse_duration(seconds: f64) -> String {
    if seconds < 60.0 {
        format!("{}s", seconds as u64)
    } else {
        human_duration(seconds)
    }
}
