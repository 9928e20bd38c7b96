//! Decides how a Rust test ended. The status alone cannot: a test that calls `exit(0)` and a name that matches
//! nothing both give 0.

use std::process::ExitStatus;

use crate::runners::ending::Ending;
use crate::runners::native::child::killed;

#[derive(Default)]
pub struct Transcript {
    harness: Harness,
    /// The latest line that explains a failure.
    cause: Option<String>,
    message_follows: bool,
}

/// What libtest, or a harness that prints like it, said last.
#[derive(Default)]
enum Harness {
    #[default]
    Silent,
    Running,
    Passed,
    Failed,
    Ignored,
    RanNothing,
}

impl Transcript {
    pub fn read(&mut self, line: &str) {
        let line = &*console::strip_ansi_codes(line);
        if std::mem::take(&mut self.message_follows) || is_cause(line) {
            self.cause = Some(line.trim_start_matches("note: ").to_owned());
        } else if line.starts_with("thread '") && line.contains(" panicked at ") {
            self.message_follows = line.ends_with(':');
            self.cause = Some(line.to_owned());
        } else if matches!(line, "running 1 test" | "running 0 tests") {
            self.harness = Harness::Running;
        } else if let Some(counts) = line.strip_prefix("test result: ") {
            let any = |what: &str| counts.contains(what) && !counts.contains(&format!(" 0{what}"));
            self.harness = match () {
                () if any(" failed;") => Harness::Failed,
                () if any(" passed;") || any(" measured;") => Harness::Passed,
                () if any(" ignored;") => Harness::Ignored,
                () => Harness::RanNothing,
            };
        }
    }

    pub fn judge(self, status: ExitStatus) -> (Ending, Option<String>) {
        let Some(code) = status.code() else {
            return (Ending::Crashed, Some(killed(status)));
        };
        let (ending, reason) = match (self.harness, code) {
            // A harness of the project's own may say nothing, and nextest goes by its status.
            (Harness::Passed | Harness::Silent, 0) => return (Ending::Passed, None),
            (Harness::Ignored, 0) => (Ending::Skipped, "ignored".to_owned()),
            (Harness::Running, _) => (
                Ending::Crashed,
                format!("exited with status {code} before the test ended"),
            ),
            (Harness::RanNothing, _) => (
                Ending::Crashed,
                "the binary ran no test of this name".to_owned(),
            ),
            (Harness::Passed | Harness::Ignored, _) => (
                Ending::Failed,
                format!("exited with status {code} after the test ended"),
            ),
            (Harness::Failed | Harness::Silent, _) => (
                Ending::Failed,
                self.cause
                    .unwrap_or_else(|| format!("failed with status {code}")),
            ),
        };
        (ending, Some(reason))
    }
}

/// A returned `Err`, or an unmet `should_panic`.
fn is_cause(line: &str) -> bool {
    [
        "Error: ",
        "note: test did not panic",
        "note: panic did not contain",
    ]
    .iter()
    .any(|start| line.starts_with(start))
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn result(passed: u8, failed: u8, ignored: u8) -> String {
        format!(
            "test result: x. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; 10 filtered out"
        )
    }

    #[test]
    fn output_and_status_decide_together() {
        let ran = |middle: &str, last: String| format!("\nrunning 1 test\n{middle}\n{last}\n");
        let panic =
            "thread 'a' (7) panicked at src/lib.rs:1:1:\nboom\nnote: run with `RUST_BACKTRACE=1`";
        let exit = |code: i32| code << 8;
        let cases = [
            (ran("", result(1, 0, 0)), exit(0), Ending::Passed, ""),
            (ran(panic, result(1, 0, 0)), exit(0), Ending::Passed, ""),
            (
                ran("running 1 test", result(1, 0, 0)),
                exit(0),
                Ending::Passed,
                "",
            ),
            (
                ran(panic, result(0, 1, 0)),
                exit(101),
                Ending::Failed,
                "boom",
            ),
            (ran(panic, result(0, 1, 0)), exit(0), Ending::Failed, "boom"),
            (
                ran("Error: 5", result(0, 1, 0)),
                exit(101),
                Ending::Failed,
                "Error: 5",
            ),
            (
                ran("", result(1, 0, 0)),
                exit(9),
                Ending::Failed,
                "exited with status 9 after the test ended",
            ),
            (
                ran("", result(0, 0, 1)),
                exit(0),
                Ending::Skipped,
                "ignored",
            ),
            (
                ran("", result(0, 0, 0)),
                exit(0),
                Ending::Crashed,
                "the binary ran no test of this name",
            ),
            (
                ran("", String::new()),
                exit(0),
                Ending::Crashed,
                "exited with status 0 before the test ended",
            ),
            (
                ran("", result(1, 0, 0)),
                libc::SIGSEGV,
                Ending::Crashed,
                "killed by SIGSEGV",
            ),
            (String::new(), exit(0), Ending::Passed, ""),
            (
                String::new(),
                exit(2),
                Ending::Failed,
                "failed with status 2",
            ),
        ];
        for (output, status, ending, reason) in cases {
            let mut transcript = Transcript::default();
            output.lines().for_each(|line| transcript.read(line));
            let judged = transcript.judge(ExitStatus::from_raw(status));
            assert_eq!(
                (judged.0, judged.1.as_deref().unwrap_or("")),
                (ending, reason),
                "{output}"
            );
        }
    }
}
