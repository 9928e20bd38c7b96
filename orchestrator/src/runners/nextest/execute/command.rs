//! Builds the command line and the environment that nextest would give a test.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::slots::Slots;
use crate::runners::builtin_worker::child;
use crate::runners::nextest::cargo::environment::Variables;
use crate::runners::nextest::config::file::{Settings, TargetRunnerPosition, WrapperScript};
use crate::runners::nextest::listing::{Listing, RunMode, Test};
use crate::runners::protocol::Start;

/// Everything that the command of one test depends on.
pub struct TestCommand<'a> {
    pub start: &'a Start,
    pub listing: &'a Listing,
    pub test: Test<'a>,
    pub settings: &'a Settings,
    pub slots: &'a Slots,
    /// The variables that the test's set-up scripts have exported.
    pub setup_variables: &'a Variables,
}

impl TestCommand<'_> {
    /// The command for one attempt. Attempts are numbered from 1.
    pub fn for_attempt(&self, attempt: u32) -> io::Result<Command> {
        let argv = self.binary_argv();
        let mut command = child::wrapped_command(&self.start.wrapper, &argv[0])?;
        command.args(&argv[1..]);
        command.args(["--exact", self.test.path, "--nocapture"]);
        if self.test.mode == RunMode::RunIgnored {
            command.arg("--ignored");
        }
        if let Some(extra_args) = &self.settings.run_extra_args {
            command.args(extra_args);
        }
        command.current_dir(&self.test.binary.folder);
        // A debugger can read from the terminal only if it stays in the terminal's process group.
        if !self.start.interactive {
            command.process_group(0);
        }
        self.set_variables(&mut command, attempt);
        Ok(command)
    }

    /// The program that the command starts, for messages.
    pub fn program(&self) -> String {
        match self.start.wrapper.first() {
            Some(program) => program.clone(),
            None => self.binary_argv().remove(0),
        }
    }

    /// The test binary, with its wrapper script and Cargo's target runner in front of it.
    fn binary_argv(&self) -> Vec<String> {
        let binary = std::slice::from_ref(&self.test.binary.path);
        let runner = self.test.binary.target_runner.as_slice();
        let Some(script) = self.wrapper_script() else {
            return [runner, binary].concat();
        };
        let build = &self.listing.build;
        let wrapper = script
            .command
            .argv(&build.workspace_root, &build.target_folder);
        match script.target_runner {
            // With `OverridesWrapper`, a wrapper script is only used if there is no target runner.
            TargetRunnerPosition::Ignore | TargetRunnerPosition::OverridesWrapper => {
                [&wrapper, binary].concat()
            }
            TargetRunnerPosition::WithinWrapper => [&wrapper, runner, binary].concat(),
            TargetRunnerPosition::AroundWrapper => [runner, &wrapper, binary].concat(),
        }
    }

    /// The test's `run-wrapper`, unless Cargo's target runner overrides it.
    fn wrapper_script(&self) -> Option<&WrapperScript> {
        let name = self.settings.run_wrapper.as_ref()?;
        let script = self.listing.profile.wrapper_scripts.get(name)?;
        let has_target_runner = !self.test.binary.target_runner.is_empty();
        match script.target_runner {
            TargetRunnerPosition::OverridesWrapper if has_target_runner => None,
            _ => Some(script),
        }
    }

    /// The order matters here, because a variable that is set twice keeps its later value.
    fn set_variables(&self, command: &mut Command, attempt: u32) {
        self.test.binary.environment.apply(command);
        if let Some(script) = self.wrapper_script() {
            command.envs(script.command.variables());
        }
        set_run_variables(command, self.listing);
        let max_attempts = self.settings.max_attempts();
        command.env("NEXTEST_ATTEMPT_ID", self.attempt_id(attempt));
        command.env("NEXTEST_ATTEMPT", attempt.to_string());
        command.env("NEXTEST_TOTAL_ATTEMPTS", max_attempts.to_string());
        command.env("NEXTEST_BINARY_ID", self.test.binary_id);
        command.env("NEXTEST_TEST_NAME", self.test.path);
        command.env("NEXTEST_TEST_PHASE", "run");
        command.env("NEXTEST_STRESS_CURRENT", "none");
        command.env("NEXTEST_STRESS_TOTAL", "none");
        self.slots.set_variables(command);
        command.envs(self.setup_variables);
    }

    /// nextest's id of an attempt: `RUN:BINARY$TEST`, followed by `#2` and so on for retries.
    fn attempt_id(&self, attempt: u32) -> String {
        let run_id = self.test.binary.environment.run_id();
        let id = format!("{run_id}:{}${}", self.test.binary_id, self.test.path);
        if attempt > 1 {
            format!("{id}#{attempt}")
        } else {
            id
        }
    }
}

/// Sets the variables that nextest gives both tests and set-up scripts in a run. They are missing
/// from the recorded environments, which come from a listing.
pub fn set_run_variables(command: &mut Command, listing: &Listing) {
    let profile = &listing.profile;
    command.env("NEXTEST_PROFILE", &profile.name);
    command.env("NEXTEST_RUN_MODE", "test");
    command.env("NEXTEST_TEST_THREADS", profile.test_threads.to_string());
    command.env("NEXTEST_WORKSPACE_ROOT", &listing.build.workspace_root);
}
