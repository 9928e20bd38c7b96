//! Runs a test's process under nextest's timeouts, and retries it as nextest's settings allow.
//!
//! To ci-run, all of these attempts together are one attempt.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use humantime::format_duration;

use super::command::TestCommand;
use super::harness_output::HarnessOutput;
use super::lock_files::open_lock_file;
use super::waiting::Waiter;
use crate::runners::builtin_worker::child::{self, ChildEnd, Limits, TimeLimit};
use crate::runners::ending::Ending;
use crate::runners::nextest::config::file::Settings;
use crate::runners::nextest::config::values::{LeakTimeout, PassOrFail, SlowTimeout};
use crate::runners::nextest::profile::Profile;
use crate::runners::protocol::Done;

/// How long a test has between SIGTERM and SIGKILL when the `global-timeout` is over.
const GLOBAL_TIMEOUT_GRACE: Duration = Duration::from_secs(10);

/// When the profile's `global-timeout` is over. It counts from the first call of this function in
/// any of the suite's workers.
pub fn global_deadline(shared_folder: &Path, profile: &Profile) -> io::Result<Option<SystemTime>> {
    let Some(timeout) = profile.global_timeout else {
        return Ok(None);
    };
    // The first caller creates this file, and nothing ever modifies it.
    let marker = open_lock_file(&shared_folder.join("first-test-began"))?;
    let began = marker.metadata()?.modified()?;
    Ok(began.checked_add(timeout))
}

/// The attempts at one test.
pub struct Attempts<'a> {
    command: &'a TestCommand<'a>,
    settings: &'a Settings,
    /// nextest's config file, as messages name it.
    config_file: &'a str,
    /// The time limit of each attempt, from the `slow-timeout`.
    slow_limit: Option<TimeLimit>,
    /// The end of the `global-timeout`.
    global_deadline: Option<SystemTime>,
}

impl<'a> Attempts<'a> {
    pub fn new(command: &'a TestCommand<'a>, global_deadline: Option<SystemTime>) -> Self {
        let settings = command.settings;
        let mut attempts = Self {
            command,
            settings,
            config_file: &command.listing.profile.file,
            slow_limit: settings.slow_timeout.as_ref().and_then(SlowTimeout::limit),
            global_deadline,
        };
        // A user at the terminal may be debugging, so no timeout applies.
        if command.start.interactive {
            attempts.slow_limit = None;
            attempts.global_deadline = None;
        }
        attempts
    }

    /// Returns the result of the last attempt, with the duration of all attempts together.
    pub fn run(&self, waiter: &mut Waiter) -> io::Result<Done> {
        let mut attempt = 1;
        let mut done = self.run_attempt(attempt);
        while self.should_retry(attempt, done.ending) {
            self.wait_for_retry(attempt, &done, waiter)?;
            attempt += 1;
            let earlier_seconds = done.duration_s;
            done = self.run_attempt(attempt);
            done.duration_s += earlier_seconds;
        }
        if attempt > 1 && done.ending == Ending::Passed {
            self.mark_as_flaky(attempt, &mut done);
        }
        Ok(done)
    }

    fn should_retry(&self, attempt: u32, ending: Ending) -> bool {
        let ran_and_failed = ending.is_failure();
        ran_and_failed && attempt < self.settings.max_attempts() && !self.is_out_of_time()
    }

    fn wait_for_retry(
        &self,
        failed_attempt: u32,
        failure: &Done,
        waiter: &mut Waiter,
    ) -> io::Result<()> {
        let max_attempts = self.settings.max_attempts();
        let reason = failure.reason.as_deref().unwrap_or_default();
        eprintln!(
            "\n[ci-run] Attempt {failed_attempt} of the {max_attempts} \
             that nextest's settings allow: {reason}"
        );
        // The wait is announced even if there is no delay. That restarts ci-run's own timeout for
        // the test, so that each attempt gets all of it.
        waiter.announce(&format!("attempt {} of {max_attempts}", failed_attempt + 1))?;
        if let Some(retries) = self.settings.retries {
            std::thread::sleep(retries.delay_after(failed_attempt));
        }
        waiter.end_wait()
    }

    /// Notes that the test passed only on a retry, and fails it if `flaky-result` says so.
    fn mark_as_flaky(&self, attempt: u32, done: &mut Done) {
        let max_attempts = self.settings.max_attempts();
        let mut reason = format!("passed on attempt {attempt} of {max_attempts}");
        if self.settings.flaky_result == Some(PassOrFail::Fail) {
            let file = self.config_file;
            done.ending = Ending::Failed;
            reason.push_str(&format!(", which `flaky-result` in {file} makes a failure"));
        }
        done.reason = Some(reason);
    }

    fn run_attempt(&self, attempt: u32) -> Done {
        if self.is_out_of_time() {
            return Done::not_run(self.global_timeout_reason());
        }
        match self.run_process(attempt) {
            Ok(done) => done,
            Err(cause) => Done::not_run(format!("cannot run {}: {cause}", self.command.program())),
        }
    }

    fn run_process(&self, attempt: u32) -> io::Result<Done> {
        let command = self.command.for_attempt(attempt)?;
        let mut output = HarnessOutput::default();
        let ended = child::run(command, self.limits(), |line| output.read_line(line))?;
        let (ending, reason) = self.judge(&ended, output);
        Ok(Done {
            needs_new_worker: ended.left_processes,
            ..Done::new(ending, reason, ended.duration.as_secs_f64())
        })
    }

    fn limits(&self) -> Limits {
        let global_limit = self.global_time_left().map(|after| TimeLimit {
            after,
            grace: GLOBAL_TIMEOUT_GRACE,
        });
        let time_limits = [self.slow_limit, global_limit].into_iter().flatten();
        let leak_timeout = self.settings.leak_timeout.as_ref();
        Limits {
            time: time_limits.min_by_key(|limit| limit.after),
            open_output: leak_timeout.and_then(LeakTimeout::limit),
        }
    }

    /// Returns how an attempt ended, and why.
    fn judge(&self, ended: &ChildEnd, output: HarnessOutput) -> (Ending, Option<String>) {
        if ended.timed_out {
            return self.judge_timeout(ended.duration);
        }
        let (ending, reason) = output.judge(ended.status);
        if ended.left_output_open && !ending.is_red() {
            let file = self.config_file;
            let reason =
                format!("left a process that holds its output beyond the `leak-timeout` in {file}");
            return (Ending::Failed, Some(reason));
        }
        (ending, reason)
    }

    fn judge_timeout(&self, duration: Duration) -> (Ending, Option<String>) {
        let reached_slow_limit = self.slow_limit.filter(|limit| duration >= limit.after);
        let Some(limit) = reached_slow_limit else {
            return (Ending::TimedOut, Some(self.global_timeout_reason()));
        };
        let time = format_duration(limit.after);
        let file = self.config_file;
        let reason = format!("ended after {time} by the `slow-timeout` in {file}");
        let slow_timeout = self.settings.slow_timeout.as_ref();
        if slow_timeout.is_some_and(SlowTimeout::passes_on_timeout) {
            (Ending::Passed, Some(reason))
        } else {
            (Ending::TimedOut, Some(reason))
        }
    }

    fn global_time_left(&self) -> Option<Duration> {
        let deadline = self.global_deadline?;
        let time_left = deadline.duration_since(SystemTime::now());
        Some(time_left.unwrap_or(Duration::ZERO))
    }

    fn is_out_of_time(&self) -> bool {
        self.global_time_left() == Some(Duration::ZERO)
    }

    fn global_timeout_reason(&self) -> String {
        format!("the `global-timeout` in {} is over", self.config_file)
    }
}
