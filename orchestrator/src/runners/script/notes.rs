//! Decides how a script ended, from its exit status and the notes that the observer took.
//!
//! `observer/ci_run_script/notes.py` writes the notes, and describes each kind.

use std::process::ExitStatus;

use crate::runners::builtin_worker::child::describe_fatal_signal;
use crate::runners::ending::Ending;

/// The exit code of pytest, and of unittest since Python 3.12, when no test has run.
const NO_TESTS_EXIT_CODE: i32 = 5;

/// A summary of the notes from all processes of one script.
#[derive(Default)]
pub struct Notes {
    observer_started: bool,
    /// Whether any run of unittest or pytest began.
    framework_started: bool,
    /// How many runs of unittest or pytest began and did not end.
    unfinished_runs: i64,
    /// How many processes called a test function directly, and then exited unseen by the observer.
    unseen_exits: i64,
    /// Where the script was when it exited with tests left to run.
    early_exit: Option<String>,
    test_passed: bool,
    /// Whether a script that defines no tests did some work. That work may have been no more than
    /// starting a framework which found no tests.
    did_work: bool,
    first_skip_reason: Option<String>,
    failures: Vec<String>,
    uncaught_exception: Option<String>,
}

impl Notes {
    /// Reads a notes file, in which each line is a note's kind, a space, and then any detail.
    pub fn parse(text: &str) -> Self {
        let mut notes = Self::default();
        for line in text.lines() {
            let (kind, detail) = line.split_once(' ').unwrap_or((line, ""));
            notes.add(kind, detail);
        }
        notes
    }

    fn add(&mut self, kind: &str, detail: &str) {
        match kind {
            "watching" => self.observer_started = true,
            "began" => {
                self.framework_started = true;
                self.unfinished_runs += 1;
            }
            "ended" => self.unfinished_runs -= 1,
            "opened" => self.unseen_exits += 1,
            "closed" => self.unseen_exits -= 1,
            "cut" => keep_first(&mut self.early_exit, detail),
            "passed" => self.test_passed = true,
            "worked" => self.did_work = true,
            "skipped" => keep_first(&mut self.first_skip_reason, detail),
            "failed" => self.failures.push(detail.to_owned()),
            "raised" => keep_first(&mut self.uncaught_exception, detail),
            _ => {}
        }
    }

    /// Returns how the script ended, and the reason unless it passed.
    pub fn judge(self, status: ExitStatus) -> (Ending, Option<String>) {
        let Some(code) = status.code() else {
            return (Ending::Crashed, Some(describe_fatal_signal(status)));
        };
        if let Some(reason) = self.describe_failures() {
            return (Ending::Failed, Some(reason));
        }
        if code != 0 && self.uncaught_exception.is_some() {
            return (Ending::Failed, self.uncaught_exception);
        }
        if self.unfinished_runs > 0 || (self.unseen_exits > 0 && code == 0) {
            let reason = format!("exited with status {code} in the middle of its tests");
            return (Ending::Crashed, Some(reason));
        }

        let passed = self.test_passed || (self.did_work && !self.framework_started);
        let found_no_tests = code == NO_TESTS_EXIT_CODE && !passed;
        if code != 0 && !found_no_tests {
            return (Ending::Failed, Some(format!("exited with status {code}")));
        }
        if code == 0
            && let Some(location) = self.early_exit
        {
            let reason = format!("exited with status 0 {location}");
            return (Ending::Crashed, Some(reason));
        }
        if passed {
            return (Ending::Passed, None);
        }
        if !self.observer_started {
            let reason = "cannot tell whether a test ran: Python ignored PYTHONPATH";
            return (Ending::Failed, Some(reason.into()));
        }
        match self.first_skip_reason {
            Some(reason) => (Ending::Skipped, Some(reason)),
            None => (Ending::Failed, Some("ran no test".into())),
        }
    }

    fn describe_failures(&self) -> Option<String> {
        match self.failures.as_slice() {
            [] => None,
            [only] => Some(only.clone()),
            [first, others @ ..] => Some(format!("{first} (and {} more)", others.len())),
        }
    }
}

fn keep_first(field: &mut Option<String>, detail: &str) {
    if field.is_none() {
        *field = Some(detail.to_owned());
    }
}
