//! Hashes what is installed for a suite: its interpreter and packages, or its compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use super::setup::setup_commands_run;
use super::stage_session::Session;
use super::variables::extend_python_path;
use crate::error::{Error, Result};
use crate::host::hash::hash;
use crate::host::mutex::lock;
use crate::host::secrets;
use crate::project::config::Suite;
use crate::project::disk::git;
use crate::runners::registry::runner_of;

impl Session<'_> {
    /// Returns a hash for each of these suites.
    ///
    /// A pipeline may have hundreds of stages, so the hashes are cached. Stages share a suite's
    /// hash if they give the suite the same variables, and no `setup` command has run in between.
    pub fn installation_hashes<'s>(
        &self,
        suites: impl Iterator<Item = &'s String>,
    ) -> Result<BTreeMap<String, String>> {
        static CACHE: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
        let mut cache = lock(&CACHE);
        let mut hashes = BTreeMap::new();
        for name in suites {
            let suite = &self.project.config.suites[name];
            let declared = self.dummy_variables()?.declared(suite);
            let key = hash(&(name, declared, setup_commands_run()));
            if !cache.contains_key(&key) {
                cache.insert(key.clone(), self.hash_installation(name, suite)?);
            }
            hashes.insert(name.clone(), cache[&key].clone());
        }
        Ok(hashes)
    }

    /// Like `installation_hashes`, but without the cache. Suites that the project no longer has are
    /// left out.
    pub fn fresh_installation_hashes<'s>(
        &self,
        suites: impl Iterator<Item = &'s String>,
    ) -> Result<BTreeMap<String, String>> {
        let mut hashes = BTreeMap::new();
        for name in suites {
            if let Some(suite) = self.project.config.suites.get(name) {
                hashes.insert(name.clone(), self.hash_installation(name, suite)?);
            }
        }
        Ok(hashes)
    }

    fn hash_installation(&self, name: &str, suite: &Suite) -> Result<String> {
        let mut command = self.command_that_lists_installation(suite)?;
        tracing::debug!(suite = name, program = ?command.get_program(), "asking what is installed");
        let cause = match command.output() {
            Ok(output) if output.status.success() => return Ok(hash(&output.stdout)),
            Ok(output) => {
                let stderr = String::from_utf8_lossy(&output.stderr);
                stderr.lines().last().unwrap_or_default().to_owned()
            }
            // Shell scripts and serving benchmarks need no Python.
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok("none".into()),
            Err(cause) => cause.to_string(),
        };
        Err(Error::Failed(format!(
            "{} cannot say what is installed for suite {name}: {cause}",
            command.get_program().display()
        )))
    }

    /// The folders from which the suites' Pythons import, and where they find these packages.
    pub fn python_sources(&self, packages: &BTreeSet<String>) -> BTreeSet<PathBuf> {
        const SCRIPT: &str = include_str!("../../runners/import_paths.py");
        let mut paths = BTreeSet::new();
        for suite in self.project.config.suites.values() {
            let mut argv = vec![self.program(&suite.python), "-c".into(), SCRIPT.into()];
            argv.extend(packages.iter().map(OsString::from));
            let command = self.command_in_suite(suite, &argv).ok();
            // A suite of shell scripts needs no Python.
            if let Some(output) = command.and_then(|mut command| command.output().ok()) {
                paths.extend(
                    String::from_utf8_lossy(&output.stdout)
                        .lines()
                        .map(PathBuf::from),
                );
            }
        }
        paths
    }

    fn command_that_lists_installation(&self, suite: &Suite) -> Result<Command> {
        let repository = git::top_level(&self.project.root).unwrap_or(&self.project.root);
        let python = self.program(&suite.python);
        self.command_in_suite(
            suite,
            &runner_of(suite).describe_installation(&python, repository),
        )
    }

    fn command_in_suite(&self, suite: &Suite, argv: &[OsString]) -> Result<Command> {
        let root = self.root_of(suite);
        let mut env = self.dummy_variables()?.suite_env(suite);
        extend_python_path(&mut env, &root, &suite.pythonpath);

        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(root).envs(env);
        secrets::remove_credentials(&mut command);
        Ok(command)
    }
}
