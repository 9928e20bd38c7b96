//! A hash of what is installed for a suite: its interpreter and packages, or its compiler.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::{Mutex, PoisonError};

use super::command::setup_commands_run;
use super::state::Session;
use super::variables::extend_python_path;
use crate::error::{Error, Result};
use crate::host::hash::hash;
use crate::host::secrets;
use crate::project::config::Suite;
use crate::project::disk::git;
use crate::runners::registry::runner_of;

impl Session<'_> {
    /// By suite. Stages that would get the same answer share one, since a pipeline may have hundreds.
    pub fn installed<'s>(
        &self,
        suites: impl Iterator<Item = &'s String>,
    ) -> Result<BTreeMap<String, String>> {
        static ANSWERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
        let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
        let mut installed = BTreeMap::new();
        for name in suites {
            let suite = &self.project.config.suites[name];
            let question = hash(&(
                name,
                self.stand_in_variables()?.declared(suite),
                setup_commands_run(),
            ));
            if !answers.contains_key(&question) {
                answers.insert(question.clone(), self.describe_installed(name, suite)?);
            }
            installed.insert(name.clone(), answers[&question].clone());
        }
        Ok(installed)
    }

    /// As [`Self::installed`], asked anew. Suites that the project no longer has are left out.
    pub fn installed_now<'s>(
        &self,
        suites: impl Iterator<Item = &'s String>,
    ) -> Result<BTreeMap<String, String>> {
        let known = suites.filter_map(|name| self.project.config.suites.get_key_value(name));
        known
            .map(|(name, suite)| Ok((name.clone(), self.describe_installed(name, suite)?)))
            .collect()
    }

    fn describe_installed(&self, name: &str, suite: &Suite) -> Result<String> {
        let repository = git::top_level(&self.project.root).unwrap_or(&self.project.root);
        let mut args =
            runner_of(suite).describe_installation(&self.program(&suite.python), repository);
        let program = args.remove(0);
        let root = self.root_of(suite);
        let mut env = self
            .stand_in_variables()?
            .env([&suite.env, &self.stage.config.env], None);
        extend_python_path(&mut env, &root, &suite.pythonpath);
        let mut command = std::process::Command::new(&program);
        command.args(args).current_dir(root).envs(env);
        for name in secrets::own_credentials() {
            command.env_remove(name);
        }
        let cause = match command.output() {
            Ok(output) if output.status.success() => return Ok(hash(&output.stdout)),
            // Shell scripts and serving benchmarks need no Python.
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok("none".into()),
            Ok(output) => String::from_utf8_lossy(&output.stderr)
                .lines()
                .last()
                .unwrap_or_default()
                .to_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(Error::Failed(format!(
            "{} cannot say what is installed for suite {name}: {cause}",
            program.display()
        )))
    }
}
