//! Runs one test as nextest would: its command, its variables, its limits and its retries.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use humantime::format_duration;

use super::config::{RunnerPlace, Settings};
use super::listing::{Listing, Mode, Test};
use super::profile::Profile;
use super::slots::Slots;
use super::transcript::Transcript;
use super::values::{Leak, Retries, SlowTimeout, Verdict};
use super::waiting::{Waiting, lock_file};
use crate::runners::ending::Ending;
use crate::runners::native::child::{self, Ended, Limit, Limits};
use crate::runners::protocol::{Done, Start};

/// How long a test gets to end once the profile's `global-timeout` is over.
const GLOBAL_GRACE: Duration = Duration::from_secs(10);

pub struct Attempts<'a> {
    pub start: &'a Start,
    pub listing: &'a Listing,
    pub test: Test<'a>,
    pub settings: &'a Settings,
    pub slots: &'a Slots,
    pub setup_variables: &'a BTreeMap<String, String>,
    /// The end of the profile's `global-timeout`.
    pub deadline: Option<SystemTime>,
}

/// When the profile's `global-timeout` is over. It counts from the first call in any of the suite's workers.
pub fn run_deadline(shared: &Path, profile: &Profile) -> io::Result<Option<SystemTime>> {
    let Some(limit) = profile.global_timeout else {
        return Ok(None);
    };
    let began = lock_file(&shared.join("first-test-began"))?
        .metadata()?
        .modified()?;
    Ok(began.checked_add(limit))
}

/// The variables that tests and set-up scripts both get, beyond those of a listing.
pub fn add_run_variables(command: &mut Command, listing: &Listing) {
    command.env("NEXTEST_PROFILE", &listing.profile.name);
    command.env("NEXTEST_RUN_MODE", "test");
    command.env(
        "NEXTEST_TEST_THREADS",
        listing.profile.test_threads.to_string(),
    );
    command.env("NEXTEST_WORKSPACE_ROOT", &listing.build.workspace_root);
}

impl Attempts<'_> {
    pub fn run(&self, waiting: &mut Waiting) -> io::Result<Done> {
        let file = &self.listing.profile.file;
        let total = self.retries().attempts();
        let mut number = 1;
        let mut done = self.attempt(number);
        while number < total
            && done.ending.is_red()
            && done.ending != Ending::NotRun
            && !self.is_out_of_time()
        {
            let reason = done.reason.as_deref().unwrap_or_default();
            eprintln!(
                "\n[ci-run] Attempt {number} of the {total} that nextest's settings allow: {reason}"
            );
            // Announced even if there is no delay, so that each attempt gets the whole of the test's timeout.
            waiting.announce(&format!("attempt {} of {total}", number + 1))?;
            std::thread::sleep(self.retries().delay_after(number));
            waiting.end()?;
            number += 1;
            let next = self.attempt(number);
            done = Done {
                duration_s: done.duration_s + next.duration_s,
                ..next
            };
        }
        if number > 1 && done.ending == Ending::Passed {
            let mut reason = format!("passed on attempt {number} of {total}");
            if self.settings.flaky_result == Some(Verdict::Fail) {
                done.ending = Ending::Failed;
                reason.push_str(&format!(", which `flaky-result` in {file} makes a failure"));
            }
            done.reason = Some(reason);
        }
        Ok(done)
    }

    fn retries(&self) -> Retries {
        self.settings.retries.unwrap_or(Retries::Count(0))
    }

    /// What is left of the `global-timeout`. Someone at a terminal is not hurried.
    fn time_left(&self) -> Option<Duration> {
        let deadline = self.deadline.filter(|_| !self.start.interactive)?;
        Some(
            deadline
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    }

    fn is_out_of_time(&self) -> bool {
        self.time_left() == Some(Duration::ZERO)
    }

    fn global_timeout_reason(&self) -> String {
        format!(
            "the `global-timeout` in {} is over",
            self.listing.profile.file
        )
    }

    fn attempt(&self, number: u32) -> Done {
        if self.is_out_of_time() {
            return Done::new(Ending::NotRun, Some(self.global_timeout_reason()), 0.0);
        }
        let (words, variables) = self.launcher();
        let mut transcript = Transcript::default();
        let command = self.command(&words, variables, number);
        match command
            .and_then(|command| child::run(command, self.limits(), |line| transcript.read(line)))
        {
            Ok(ended) => {
                let (ending, reason) = self.judge(&ended, transcript);
                Done {
                    spent: ended.left_processes,
                    ..Done::new(ending, reason, ended.took.as_secs_f64())
                }
            }
            Err(cause) => {
                let program = self.start.wrapper.first().unwrap_or(&words[0]);
                Done::new(
                    Ending::NotRun,
                    Some(format!("cannot run {program}: {cause}")),
                    0.0,
                )
            }
        }
    }

    /// The binary behind its wrapper script and Cargo's target runner, and the wrapper script's variables.
    fn launcher(&self) -> (Vec<String>, BTreeMap<String, String>) {
        let Listing { build, profile, .. } = self.listing;
        let binary = std::slice::from_ref(&self.test.binary.path);
        let runner = self.test.binary.runner.as_slice();
        let script = self
            .settings
            .run_wrapper
            .as_ref()
            .and_then(|name| profile.wrapper_scripts.get(name));
        let script = script.filter(|one| {
            runner.is_empty() || !matches!(one.target_runner, RunnerPlace::OverridesWrapper)
        });
        let Some(script) = script else {
            return ([runner, binary].concat(), BTreeMap::new());
        };
        let wrapper = script
            .command
            .words(&build.workspace_root, &build.target_folder);
        let words = match script.target_runner {
            RunnerPlace::Ignore | RunnerPlace::OverridesWrapper => [&wrapper, binary].concat(),
            RunnerPlace::WithinWrapper => [&wrapper, runner, binary].concat(),
            RunnerPlace::AroundWrapper => [runner, &wrapper, binary].concat(),
        };
        (words, script.command.variables())
    }

    fn command(
        &self,
        words: &[String],
        variables: BTreeMap<String, String>,
        attempt: u32,
    ) -> io::Result<Command> {
        let Test {
            binary_id,
            name,
            binary,
            mode,
            ..
        } = self.test;
        let mut command = child::wrapped(&self.start.wrapper, &words[0])?;
        command
            .args(&words[1..])
            .args(["--exact", name, "--nocapture"]);
        command.args((mode == Mode::RunIgnored).then_some("--ignored"));
        command.args(self.settings.run_extra_args.iter().flatten());
        command.current_dir(&binary.folder);
        // Outside the terminal's process group, a debugger could not read from it.
        if !self.start.interactive {
            command.process_group(0);
        }

        binary.environment.apply(&mut command);
        command.envs(variables);
        add_run_variables(&mut command, self.listing);
        let repeat = if attempt > 1 {
            format!("#{attempt}")
        } else {
            String::new()
        };
        command.env(
            "NEXTEST_ATTEMPT_ID",
            format!("{}:{binary_id}${name}{repeat}", binary.environment.run_id()),
        );
        command.env("NEXTEST_ATTEMPT", attempt.to_string());
        command.env(
            "NEXTEST_TOTAL_ATTEMPTS",
            self.retries().attempts().to_string(),
        );
        command.env("NEXTEST_BINARY_ID", binary_id);
        command.env("NEXTEST_TEST_NAME", name);
        command.env("NEXTEST_TEST_PHASE", "run");
        command.env("NEXTEST_STRESS_CURRENT", "none");
        command.env("NEXTEST_STRESS_TOTAL", "none");
        command.envs(self.slots.variables());
        command.envs(self.setup_variables);
        Ok(command)
    }

    fn own_limit(&self) -> Option<Limit> {
        self.settings
            .slow_timeout
            .as_ref()
            .filter(|_| !self.start.interactive)?
            .limit()
    }

    fn limits(&self) -> Limits {
        let global = self.time_left().map(|after| Limit {
            after,
            grace: GLOBAL_GRACE,
        });
        Limits {
            time: self
                .own_limit()
                .into_iter()
                .chain(global)
                .min_by_key(|limit| limit.after),
            open_output: self.settings.leak_timeout.as_ref().and_then(Leak::limit),
        }
    }

    fn judge(&self, ended: &Ended, transcript: Transcript) -> (Ending, Option<String>) {
        let file = &self.listing.profile.file;
        if ended.timed_out {
            let Some(limit) = self.own_limit().filter(|limit| ended.took >= limit.after) else {
                return (Ending::TimedOut, Some(self.global_timeout_reason()));
            };
            let passes = self
                .settings
                .slow_timeout
                .as_ref()
                .is_some_and(SlowTimeout::passes_on_timeout);
            let reason = format!(
                "ended after {} by the `slow-timeout` in {file}",
                format_duration(limit.after)
            );
            return (
                if passes {
                    Ending::Passed
                } else {
                    Ending::TimedOut
                },
                Some(reason),
            );
        }
        let (ending, reason) = transcript.judge(ended.status);
        if ended.left_output_open && !ending.is_red() {
            let reason =
                format!("left a process that holds its output beyond the `leak-timeout` in {file}");
            return (Ending::Failed, Some(reason));
        }
        (ending, reason)
    }
}
