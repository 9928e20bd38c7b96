//! A script's result, from its exit status and the observer's notes: one word a line, and then any detail.

use std::process::ExitStatus;

use crate::runners::ending::Ending;
use crate::runners::native::child::killed;

/// What pytest, and unittest since Python 3.12, exit with when they ran nothing.
const NO_TESTS: i32 = 5;

#[derive(Default)]
pub struct Tally {
    watched: bool,
    /// Runs of unittest or pytest that began and did not end.
    unfinished: i64,
    began: bool,
    /// Processes that called a test by hand, and whose end the observer did not see.
    vanished: i64,
    /// Where the script was when it exited with tests left to run.
    cut: Option<String>,
    passed: bool,
    /// A script with no tests of its own did something. That may have been to start a run that found none.
    worked: bool,
    skip: Option<String>,
    failures: Vec<String>,
    /// The exception that ended the script.
    raised: Option<String>,
}

impl Tally {
    pub fn read(notes: &str) -> Self {
        let mut tally = Self::default();
        for line in notes.lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("watching", _) => tally.watched = true,
                ("began", _) => (tally.began, tally.unfinished) = (true, tally.unfinished + 1),
                ("ended", _) => tally.unfinished -= 1,
                ("opened", _) => tally.vanished += 1,
                ("closed", _) => tally.vanished -= 1,
                ("cut", place) => _ = tally.cut.get_or_insert_with(|| place.to_owned()),
                ("passed", _) => tally.passed = true,
                ("worked", _) => tally.worked = true,
                ("skipped", reason) => _ = tally.skip.get_or_insert_with(|| reason.to_owned()),
                ("failed", what) => tally.failures.push(what.to_owned()),
                ("raised", what) => _ = tally.raised.get_or_insert_with(|| what.to_owned()),
                _ => {}
            }
        }
        tally
    }

    pub fn judge(self, status: ExitStatus) -> (Ending, Option<String>) {
        let Some(code) = status.code() else {
            return (Ending::Crashed, Some(killed(status)));
        };
        let passed = self.passed || self.worked && !self.began;
        let (ending, reason) = match (&self.failures[..], self.raised) {
            ([only], _) => (Ending::Failed, only.clone()),
            ([first, others @ ..], _) => (
                Ending::Failed,
                format!("{first} (and {} more)", others.len()),
            ),
            (_, Some(raised)) if code != 0 => (Ending::Failed, raised),
            _ if self.unfinished > 0 || self.vanished > 0 && code == 0 => (
                Ending::Crashed,
                format!("exited with status {code} in the middle of its tests"),
            ),
            _ if code != 0 && (code != NO_TESTS || passed) => {
                (Ending::Failed, format!("exited with status {code}"))
            }
            _ if code == 0 && self.cut.is_some() => (
                Ending::Crashed,
                format!("exited with status 0 {}", self.cut.unwrap_or_default()),
            ),
            _ if passed => return (Ending::Passed, None),
            _ if !self.watched => (
                Ending::Failed,
                "cannot tell whether a test ran: Python ignored PYTHONPATH".into(),
            ),
            _ => self
                .skip
                .map_or((Ending::Failed, "ran no test".into()), |reason| {
                    (Ending::Skipped, reason)
                }),
        };
        (ending, Some(reason))
    }
}
