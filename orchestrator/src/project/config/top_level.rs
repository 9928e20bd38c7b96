//! The top-level keys of the project file, and look-ups across its sections.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::bot::Bot;
use super::need::Need;
use super::perf::Perf;
use super::retries::{Retries, RetryRules};
use super::server::Server;
use super::slurm::Slurm;
use super::stage_config::StageConfig;
use super::suite::{RunnerKind, Suite};
use crate::project::syntax::pattern::Pattern;
use crate::project::syntax::selector::LineStart;
use crate::project::syntax::store_address::StoreAddress;
use crate::project::syntax::values::Time;

/// A ci-run project: its suites, servers and stages.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The version of this file format, which must be 1.
    #[schemars(range(min = 1, max = 1))]
    pub version: u32,
    /// The folder of test lists, searched recursively. Default: `test-db`, which may be absent.
    pub test_db: Option<PathBuf>,
    /// The file of waivers. Default: `waives.txt`, which may be absent.
    pub waives: Option<PathBuf>,
    /// The file of recorded test times. The file may be absent, and its path may contain `{gpu}`.
    /// `store` keeps the times in the store instead, which learns them from every run.
    pub durations: String,
    /// What to do when the machine lacks a stage's GPUs. Default: fail.
    pub missing_gpus: MissingGpus,
    /// The time limit for each test and each collection. Default: 60m.
    pub timeout: Time,
    /// How many times a failed test is retried: a count, or a map with more settings. Default: 0.
    pub retries: Retries,
    /// A test or server that has taken this long is named on the console, repeatedly. Default: 60s.
    pub slow: Time,
    /// The time limit for a whole run. Default: none.
    pub global_timeout: Option<Time>,
    /// Environment variables whose values are masked in all output, in addition to those whose
    /// names look like secrets.
    pub secrets: Vec<String>,
    /// The store that machines share: a folder, or `s3://BUCKET/PREFIX`. A relative folder starts at
    /// the project's root. `--store` and `CI_RUN_STORE` override it. Default: none.
    pub store: Option<String>,
    /// For how many days the store keeps runs, results, and what idle pull requests wrote. With 0,
    /// it keeps them for ever. Default: 30.
    pub store_days: u32,
    /// The suites, by name. A suite is a set of tests that share a runner and its settings.
    pub suites: IndexMap<String, Suite>,
    /// The servers, by name. Each part starts its own copy for the tests that need one.
    pub servers: IndexMap<String, Server>,
    /// Rules for tests whose needs differ from their stage's. The first rule that matches applies.
    pub needs: Vec<Need>,
    /// The stages, by name. A stage is a selection of tests, with the hardware that they need.
    pub stages: IndexMap<String, StageConfig>,
    /// Globs for files whose change counts for every stage, as if they were in its `paths`.
    pub shared_paths: Vec<String>,
    /// Patterns for the tests that `--affected` never reuses, such as those that use the network.
    /// Each must match a whole test id.
    pub always_run: Vec<Pattern>,
    pub slurm: Slurm,
    pub bot: Bot,
    pub perf: Perf,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            version: 1,
            test_db: None,
            waives: None,
            durations: "ci/durations.json".into(),
            missing_gpus: MissingGpus::Fail,
            timeout: Time::seconds(3600),
            retries: Retries::with_count(0),
            slow: Time::seconds(60),
            global_timeout: None,
            secrets: Vec::new(),
            store: None,
            store_days: 30,
            suites: IndexMap::new(),
            servers: IndexMap::new(),
            needs: Vec::new(),
            stages: IndexMap::new(),
            shared_paths: Vec::new(),
            always_run: Vec::new(),
            slurm: Slurm::default(),
            bot: Bot::default(),
            perf: Perf::default(),
        }
    }
}

/// What to do when the machine lacks a stage's GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissingGpus {
    /// Stop with exit code 3, which means a machine fault.
    Fail,
    /// Run the tests without the GPUs, and say so in every report.
    Run,
}

impl Config {
    /// The settings of a project that has no project file: one suite, and the default stage.
    pub fn implied(suite_name: &str, suite: Suite) -> Self {
        let mut config = Self::default();
        config.suites.insert(suite_name.to_owned(), suite);
        config.add_default_stage_if_none();
        config
    }

    pub fn has_durations_in_store(&self) -> bool {
        self.durations == "store"
    }

    pub(super) fn add_default_stage_if_none(&mut self) {
        if self.stages.is_empty() {
            self.stages.insert("default".into(), StageConfig::default());
        }
    }

    /// The folder of test lists, with the default applied.
    pub fn test_db_path(&self) -> &Path {
        self.test_db.as_deref().unwrap_or(Path::new("test-db"))
    }

    /// The file of waivers, with the default applied.
    pub fn waives_path(&self) -> &Path {
        self.waives.as_deref().unwrap_or(Path::new("waives.txt"))
    }

    /// The parsed `store`, whose validity was checked when the file was read.
    pub fn store_address(&self) -> Option<StoreAddress> {
        StoreAddress::parse(self.store.as_ref()?).ok()
    }

    /// The names of the suites to which a list entry may belong.
    ///
    /// These are the suites whose `match` or `prefix` covers the most of the entry's start. If none
    /// matches, they are the suites that set neither key. In a pasted command line, the first path
    /// counts as the start.
    pub fn suites_for(&self, entry: &str) -> Vec<&str> {
        let start = LineStart::of(entry);
        let match_length = |suite: &Suite| {
            // Run as a script, a file of pytest's tests would pass without running them.
            if start.names_pytest && suite.runner == RunnerKind::Script {
                return None;
            }
            let first_path = start.first_path.as_deref().unwrap_or(entry);
            suite
                .match_length(entry)
                .max(suite.match_length(first_path))
        };
        let lengths = self.suites.values().filter_map(match_length);
        let Some(longest) = lengths.max() else {
            return Vec::new();
        };
        self.suites
            .iter()
            .filter(|(_, suite)| match_length(suite) == Some(longest))
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// The time limit for the stage's imports, and for its tests that have no limit of their own.
    pub fn timeout_in(&self, stage: &StageConfig) -> Duration {
        stage.timeout.unwrap_or(self.timeout).0
    }

    /// The time limit for a whole run of the stage, if there is one.
    pub fn global_timeout_in(&self, stage: &StageConfig) -> Option<Duration> {
        let limit = stage.global_timeout.or(self.global_timeout)?;
        Some(limit.0)
    }

    pub fn retries_in<'c>(&'c self, stage: &'c StageConfig) -> RetryRules<'c> {
        let retries = stage.retries.as_ref().unwrap_or(&self.retries);
        retries.with_defaults(&self.retries)
    }

    /// The suite that has a command with exactly this id.
    pub fn suite_of_command(&self, id: &str) -> Option<&Suite> {
        self.suites.values().find(|suite| {
            let name = id.strip_prefix(&suite.prefix);
            name.is_some_and(|name| suite.commands.contains_key(name))
        })
    }

    /// Whether the test is in a `bench` suite, or matches `perf.tests`.
    pub fn is_benchmark(&self, suite: &Suite, id: &str) -> bool {
        suite.runner == RunnerKind::Bench
            || self.perf.tests.iter().any(|pattern| pattern.matches(id))
    }

    /// Every environment variable that the project file sets, with its value as written.
    pub fn declared_variables(&self) -> impl Iterator<Item = (String, String)> {
        let of_stages = self.stages.values().flat_map(|stage| &stage.env);
        let of_suites = self.suites.values().flat_map(|suite| &suite.env);
        let of_servers = self.servers.values().flat_map(|server| &server.env);
        let commands = self.suites.values().flat_map(Suite::commands);
        let of_commands = commands.flat_map(|(_, command)| &command.env);
        of_stages
            .chain(of_suites)
            .chain(of_servers)
            .chain(of_commands)
            .map(|(name, value)| (name.clone(), value.clone()))
    }

    /// The first rule of `needs` that matches the test.
    pub fn need_for(&self, id: &str) -> Option<&Need> {
        self.needs.iter().find(|need| need.applies_to(id))
    }
}
