//! The project file. The comments on its keys are also the descriptions in its JSON Schema.

mod bench;
mod bot;
pub mod opensearch;
mod perf;
pub mod profiler;
mod retries;
pub mod schema;
mod server;
mod slurm;
pub mod stage;
mod suite;
mod validate;

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::syntax::pattern::Pattern;
use super::syntax::source::{Source, none};
use super::syntax::yaml;
use crate::error::Diagnostic;

pub use super::syntax::values::{Size, Time};
pub use bench::Bench;
pub use bot::{Bot, Gate, Role};
pub use perf::Perf;
pub use retries::Retries;
pub use server::*;
pub use slurm::Slurm;
pub use stage::StageConfig;
pub use suite::*;

/// A ci-run project: its suites, servers and stages.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The version of this format: 1.
    #[schemars(range(min = 1, max = 1))]
    pub version: u32,
    /// The folder of test lists, searched recursively. Default: `test-db`, which may be absent.
    pub test_db: Option<PathBuf>,
    /// The file of waivers. Default: `waives.txt`, which may be absent.
    pub waives: Option<PathBuf>,
    /// The file of recorded times, which may be absent. May contain `{gpu}`.
    pub durations: String,
    /// What to do when a stage's GPUs are absent.
    pub missing_gpus: MissingGpus,
    /// The limit for each test and each collection. Default: 60m.
    pub timeout: Time,
    /// Further attempts at a failed test: a count, or a map.
    pub retries: Retries,
    /// A test or server that has taken this long is named, again and again. Default: 60s.
    pub slow: Time,
    /// The limit for a whole run. Default: none.
    pub global_timeout: Option<Time>,
    /// Variables whose values are masked in all output, beside those that are named like secrets.
    pub secrets: Vec<String>,
    /// Sets of tests, each with one runner.
    pub suites: IndexMap<String, Suite>,
    /// Servers that each part starts for the tests that need them.
    pub servers: IndexMap<String, Server>,
    /// What tests need beyond their stage's GPUs. The first match wins.
    pub needs: Vec<Need>,
    /// What can be run: a context, the facts that choose its blocks, and hardware.
    pub stages: IndexMap<String, StageConfig>,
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
            retries: Retries::default(),
            slow: Time::seconds(60),
            global_timeout: None,
            secrets: Vec::new(),
            suites: IndexMap::new(),
            servers: IndexMap::new(),
            needs: Vec::new(),
            stages: IndexMap::new(),
            slurm: Slurm::default(),
            bot: Bot::default(),
            perf: Perf::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissingGpus {
    /// Exit 3.
    Fail,
    /// Go on without them, and say so in every report.
    Run,
}

/// Whether something makes the run red.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Fail,
    Warn,
}

/// What some tests need.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Need {
    /// Patterns for whole test ids.
    #[serde(default)]
    pub tests: Vec<Pattern>,
    /// Default: the stage's.
    pub gpus: Option<u32>,
    /// The tests use no more than this, and may share a device with others that say so.
    pub gpu_memory: Option<Size>,
    /// The tests run alone on the machine, with the caller's whole mask.
    #[serde(default)]
    pub exclusive: bool,
    /// No two holders of a name run at once on one machine.
    #[serde(default)]
    pub locks: Vec<String>,
}

impl Config {
    pub fn parse(file: &str, text: &str) -> Result<Self, Vec<Diagnostic>> {
        let source = Source::new(file, text);
        let (mut config, root) = Self::keys(&source)?;
        none(validate::check(&config, &root, &source))?;
        config.ensure_a_stage();
        Ok(config)
    }

    /// The file need hold nothing else.
    pub fn parse_bot(file: &str, text: &str) -> Result<Bot, Vec<Diagnostic>> {
        Ok(Self::keys(&Source::new(file, text))?.0.bot)
    }

    /// Rules across keys come later, since they would only trip over the gaps that wrong keys have left.
    fn keys(source: &Source) -> Result<(Self, yaml::Node), Vec<Diagnostic>> {
        let mut errors = Vec::new();
        let root = yaml::parse(source, &mut errors)?;
        let config = yaml::deserialize(&root, source, &mut errors).unwrap_or_default();
        none(errors).map(|()| (config, root))
    }

    /// The project of one suite that stands in for a missing project file.
    pub fn implied(name: &str, suite: Suite) -> Self {
        let mut config = Self {
            suites: IndexMap::from([(name.to_owned(), suite)]),
            ..Self::default()
        };
        config.ensure_a_stage();
        config
    }

    fn ensure_a_stage(&mut self) {
        if self.stages.is_empty() {
            self.stages.insert("default".into(), StageConfig::default());
        }
    }

    /// The suites that may hold an entry: those whose `match` or `prefix` covers most of its start,
    /// or else those that take all other entries.
    pub fn suites_for(&self, entry: &str) -> Vec<&str> {
        let claims = self
            .suites
            .iter()
            .map(|(name, suite)| (name.as_str(), suite.claim(entry)));
        let strongest = claims.clone().filter_map(|(_, claim)| claim).max();
        claims
            .filter(|(_, claim)| claim.is_some() && *claim == strongest)
            .map(|(name, _)| name)
            .collect()
    }

    pub fn is_benchmark(&self, suite: &Suite, id: &str) -> bool {
        suite.runner == RunnerKind::Bench
            || self.perf.tests.iter().any(|pattern| pattern.matches(id))
    }

    /// Every environment variable that the project file sets, with its value as written.
    pub fn declared_variables(&self) -> impl Iterator<Item = (String, String)> {
        let of_stages = self.stages.values().flat_map(|stage| &stage.env);
        let of_suites = self.suites.values().flat_map(|suite| &suite.env);
        let of_servers = self.servers.values().flat_map(|server| &server.env);
        of_stages
            .chain(of_suites)
            .chain(of_servers)
            .map(|(name, value)| (name.clone(), value.clone()))
    }

    pub fn need_for(&self, id: &str) -> Option<&Need> {
        self.needs
            .iter()
            .find(|need| need.tests.iter().any(|pattern| pattern.matches(id)))
    }
}
