//! Decides how a Rust test ended, from its output and its exit status.
//!
//! The status alone is not enough. It is also 0 if the test calls `exit(0)`, or if the binary has
//! no test of the given name.

use std::process::ExitStatus;

use crate::runners::builtin_worker::child::describe_fatal_signal;
use crate::runners::ending::Ending;

/// The beginnings of the lines that report a returned `Err`, or a `should_panic` that was not met.
const FAILURE_LINE_PREFIXES: [&str; 3] = [
    "Error: ",
    "note: test did not panic",
    "note: panic did not contain",
];

/// A summary of the lines that one test's process has printed so far.
#[derive(Default)]
pub struct HarnessOutput {
    state: HarnessState,
    /// The latest line that explains a failure.
    failure_message: Option<String>,
    /// Whether the previous line announced a panic, whose message is on the next line.
    expects_panic_message: bool,
}

/// The latest state that libtest, or a harness that prints like it, has reported.
#[derive(Default)]
enum HarnessState {
    #[default]
    Silent,
    Running,
    Passed,
    Failed,
    Ignored,
    RanNothing,
}

impl HarnessOutput {
    pub fn read_line(&mut self, line: &str) {
        let line = &*console::strip_ansi_codes(line);
        let is_panic_message = self.expects_panic_message;
        self.expects_panic_message = false;

        if is_panic_message || is_failure_line(line) {
            self.failure_message = Some(line.trim_start_matches("note: ").to_owned());
        } else if line.starts_with("thread '") && line.contains(" panicked at ") {
            self.expects_panic_message = line.ends_with(':');
            self.failure_message = Some(line.to_owned());
        } else if matches!(line, "running 1 test" | "running 0 tests") {
            self.state = HarnessState::Running;
        } else if let Some(counts) = line.strip_prefix("test result: ") {
            self.state = state_from_counts(counts);
        }
    }

    /// Returns how the test ended, and the reason unless it passed.
    pub fn judge(self, status: ExitStatus) -> (Ending, Option<String>) {
        let Some(code) = status.code() else {
            return (Ending::Crashed, Some(describe_fatal_signal(status)));
        };
        match self.state {
            // A custom harness may print nothing. nextest then goes by the exit code, too.
            HarnessState::Passed | HarnessState::Silent if code == 0 => (Ending::Passed, None),
            HarnessState::Ignored if code == 0 => (Ending::Skipped, Some("ignored".into())),
            HarnessState::Running => {
                let reason = format!("exited with status {code} before the test ended");
                (Ending::Crashed, Some(reason))
            }
            HarnessState::RanNothing => {
                let reason = "the binary ran no test of this name";
                (Ending::Crashed, Some(reason.into()))
            }
            HarnessState::Passed | HarnessState::Ignored => {
                let reason = format!("exited with status {code} after the test ended");
                (Ending::Failed, Some(reason))
            }
            HarnessState::Failed | HarnessState::Silent => {
                let reason = self
                    .failure_message
                    .unwrap_or_else(|| format!("failed with status {code}"));
                (Ending::Failed, Some(reason))
            }
        }
    }
}

fn is_failure_line(line: &str) -> bool {
    FAILURE_LINE_PREFIXES
        .iter()
        .any(|prefix| line.starts_with(prefix))
}

/// Reads libtest's summary, such as `ok. 1 passed; 0 failed; 0 ignored; 0 measured; ...`.
fn state_from_counts(counts: &str) -> HarnessState {
    if has_nonzero_count(counts, "failed") {
        HarnessState::Failed
    } else if has_nonzero_count(counts, "passed") || has_nonzero_count(counts, "measured") {
        HarnessState::Passed
    } else if has_nonzero_count(counts, "ignored") {
        HarnessState::Ignored
    } else {
        HarnessState::RanNothing
    }
}

fn has_nonzero_count(counts: &str, category: &str) -> bool {
    let is_listed = counts.contains(&format!(" {category};"));
    let is_zero = counts.contains(&format!(" 0 {category};"));
    is_listed && !is_zero
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    const PASSED: &str = "1 passed; 0 failed; 0 ignored";
    const FAILED: &str = "0 passed; 1 failed; 0 ignored";
    const IGNORED: &str = "0 passed; 0 failed; 1 ignored";
    const RAN_NOTHING: &str = "0 passed; 0 failed; 0 ignored";
    const PANIC: &str =
        "thread 'a' (7) panicked at src/lib.rs:1:1:\nboom\nnote: run with `RUST_BACKTRACE=1`";

    /// The output of libtest for one test that prints `test_output`.
    fn libtest(test_output: &str, counts: &str) -> String {
        let summary = format!("test result: x. {counts}; 0 measured; 10 filtered out");
        format!("\nrunning 1 test\n{test_output}\n{summary}\n")
    }

    fn exit(code: i32) -> ExitStatus {
        ExitStatus::from_raw(code << 8)
    }

    #[track_caller]
    fn check(text: &str, status: ExitStatus, expected_ending: Ending, expected_reason: &str) {
        let mut output = HarnessOutput::default();
        for line in text.lines() {
            output.read_line(line);
        }
        let (ending, reason) = output.judge(status);
        assert_eq!(ending, expected_ending);
        assert_eq!(reason.unwrap_or_default(), expected_reason);
    }

    #[test]
    fn a_test_that_passes_may_print_anything() {
        for test_output in ["", PANIC, "running 1 test"] {
            check(&libtest(test_output, PASSED), exit(0), Ending::Passed, "");
        }
    }

    #[test]
    fn a_failure_has_its_message_as_the_reason() {
        let panicked = libtest(PANIC, FAILED);
        check(&panicked, exit(101), Ending::Failed, "boom");
        check(&panicked, exit(0), Ending::Failed, "boom");

        let returned_error = libtest("Error: 5", FAILED);
        check(&returned_error, exit(101), Ending::Failed, "Error: 5");
    }

    #[test]
    fn a_bad_exit_status_overrides_a_pass() {
        let passed = libtest("", PASSED);
        let reason = "exited with status 9 after the test ended";
        check(&passed, exit(9), Ending::Failed, reason);

        let segfault = ExitStatus::from_raw(libc::SIGSEGV);
        check(&passed, segfault, Ending::Crashed, "killed by SIGSEGV");
    }

    #[test]
    fn exit_code_0_alone_is_no_pass() {
        check(&libtest("", IGNORED), exit(0), Ending::Skipped, "ignored");

        let reason = "the binary ran no test of this name";
        check(&libtest("", RAN_NOTHING), exit(0), Ending::Crashed, reason);

        let reason = "exited with status 0 before the test ended";
        check("\nrunning 1 test\n\n\n", exit(0), Ending::Crashed, reason);
    }

    #[test]
    fn a_silent_harness_is_judged_by_its_exit_code() {
        check("", exit(0), Ending::Passed, "");
        check("", exit(2), Ending::Failed, "failed with status 2");
    }
}
