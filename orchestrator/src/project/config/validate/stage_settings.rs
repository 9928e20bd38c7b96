//! The rules for how a stage runs its tests: timeouts, `retries`, `setup`, `parts` and `target`.

use super::placeholders::IN_WORKER;
use super::validator::{KeyPath, MAX_COUNT, Validator, child_path};
use crate::project::config::parts::StageParts;
use crate::project::config::stage_config::StageConfig;

impl Validator<'_> {
    pub fn check_retry_count(&mut self, path: &KeyPath, count: Option<u32>) {
        match count {
            Some(count) => self.check_in_range(path, count, 0..=MAX_COUNT),
            None => {
                let help = "say how many more attempts a test gets, such as `count: 2`";
                self.report(path, "the key `count` is missing", help);
            }
        }
    }

    pub fn check_stage_settings(&mut self, name: &str, stage: &StageConfig) {
        let at = |key| ["stages", name, key];
        if let Some(timeout) = stage.timeout {
            self.check_not_zero(&at("timeout"), timeout);
        }
        if let Some(limit) = stage.global_timeout {
            self.check_not_zero(&at("global_timeout"), limit);
        }
        if let Some(retries) = &stage.retries {
            // Patterns or a delay with no count anywhere would retry nothing.
            let inherited_count = self.config.retries.count.filter(|&count| count > 0);
            self.check_retry_count(&at("retries"), retries.count.or(inherited_count));
        }
        self.check_command_list(&at("setup"), &stage.setup);
        self.check_needs_no_shell(&at("setup"));
        match (stage.parts, stage.target) {
            (StageParts::Exactly(count), None) => {
                self.check_in_range(&at("parts"), count, 1..=MAX_COUNT);
            }
            (StageParts::Exactly(_), Some(_)) => {
                let help = "write `parts: auto`, or leave the key out";
                self.report(&at("target"), "goes with `parts: auto`", help);
            }
            (StageParts::Auto, None) => {
                let help = "add the longest time for a part, such as `target: 30m`";
                self.report(&at("parts"), "`auto` needs a `target`", help);
            }
            (StageParts::Auto, Some(target)) => self.check_not_zero(&at("target"), target),
        }
    }

    /// Checks commands that run before the tests, such as a stage's `setup`.
    pub fn check_command_list(&mut self, path: &KeyPath, commands: &[Vec<String>]) {
        for (index, command) in commands.iter().enumerate() {
            let index = index.to_string();
            let path = child_path(path, &index);
            self.check_has_program(&path, command);
            self.check_arguments(&path, command, IN_WORKER);
        }
    }
}
