//! The format of `nextest.toml`, as far as it bears on how tests run and end. nextest has checked the file by now.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::values::{Count, Leak, OneOrMany, Retries, ScriptCommand, SlowTimeout, Span, Verdict};

/// Keys that only shape nextest's own output or order of tests, or that it has applied while listing.
const WITHOUT_EFFECT: [&str; 11] = [
    "archive",
    "bench",
    "default-filter",
    "fail-fast",
    "failure-output",
    "final-status-level",
    "junit",
    "list-wrapper",
    "priority",
    "status-level",
    "success-output",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Config {
    nextest_version: Option<Versions>,
    pub profile: BTreeMap<String, Profile>,
    pub test_groups: BTreeMap<String, Group>,
    pub scripts: Scripts,
    /// The older spelling of `scripts.setup`.
    pub script: IndexMap<String, SetupScript>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Versions {
    Required(String),
    ByKind(BTreeMap<String, String>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Profile {
    pub inherits: Option<String>,
    pub test_threads: Option<Count>,
    pub global_timeout: Option<Span>,
    pub overrides: Vec<Rule>,
    pub scripts: Vec<Rule>,
    #[serde(flatten)]
    pub settings: Settings,
}

/// An item of a profile's `overrides` or `scripts`: settings for some of the tests.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub filter: Option<String>,
    pub platform: Option<Platforms>,
    #[serde(flatten)]
    pub settings: Settings,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Platforms {
    Target(String),
    Both {
        host: Option<String>,
        target: Option<String>,
    },
}

/// What can differ from test to test.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    pub test_group: Option<String>,
    pub threads_required: Option<Count>,
    pub slow_timeout: Option<SlowTimeout>,
    pub leak_timeout: Option<Leak>,
    pub retries: Option<Retries>,
    pub flaky_result: Option<Verdict>,
    pub run_extra_args: Option<Vec<String>>,
    pub setup: Option<OneOrMany>,
    pub run_wrapper: Option<String>,
    #[serde(flatten, skip_serializing)]
    pub others: BTreeMap<String, IgnoredAny>,
}

impl Settings {
    /// Keys that may change a result, for all that we know.
    pub fn unknown_keys(&self) -> impl Iterator<Item = &String> {
        self.others
            .keys()
            .filter(|key| !WITHOUT_EFFECT.contains(&key.as_str()))
    }

    /// Whether any of them applies once the tests have been listed.
    pub fn affect_running(&self) -> bool {
        Self {
            others: BTreeMap::new(),
            ..self.clone()
        } != Self::default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Group {
    pub max_threads: Count,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scripts {
    /// In the order in which they run.
    pub setup: IndexMap<String, SetupScript>,
    pub wrapper: BTreeMap<String, WrapperScript>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SetupScript {
    pub command: ScriptCommand,
    pub slow_timeout: Option<SlowTimeout>,
    pub leak_timeout: Option<Leak>,
    #[serde(default)]
    pub capture_stdout: bool,
    #[serde(default)]
    pub capture_stderr: bool,
}

impl SetupScript {
    /// Whether leaving its output open is a failure. nextest sees that only in output that it captures.
    pub fn fails_on_leak(&self) -> bool {
        (self.capture_stdout || self.capture_stderr)
            && self.leak_timeout.as_ref().and_then(Leak::limit).is_some()
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct WrapperScript {
    pub command: ScriptCommand,
    #[serde(default)]
    pub target_runner: RunnerPlace,
}

/// Where Cargo's target runner goes when a test has a wrapper script too.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunnerPlace {
    #[default]
    Ignore,
    OverridesWrapper,
    WithinWrapper,
    AroundWrapper,
}

impl Config {
    /// `nextest-version` alone, as TOML.
    pub fn version_settings(&self) -> String {
        let line = |kind: &str, version: &str| format!("nextest-version.{kind} = {version:?}\n");
        match &self.nextest_version {
            None => String::new(),
            Some(Versions::Required(version)) => line("required", version),
            Some(Versions::ByKind(versions)) => versions
                .iter()
                .map(|(kind, version)| line(kind, version))
                .collect(),
        }
    }

    /// Reads files of rising priority. One that is absent counts as empty.
    pub fn read(files: &[PathBuf]) -> Result<Self, String> {
        let mut merged = Table::new();
        for file in files {
            merge(&mut merged, read_table(file)?);
        }
        merged.try_into().map_err(|cause: toml::de::Error| {
            let names = Vec::from_iter(files.iter().map(|file| file.display().to_string()));
            format!(
                "cannot obey {}: {}",
                names.join(" and "),
                cause.to_string().trim_end()
            )
        })
    }
}

pub fn read_table(file: &Path) -> Result<Table, String> {
    match fs::read_to_string(file) {
        Ok(text) => text
            .parse()
            .map_err(|cause| format!("cannot read {}: {cause}", file.display())),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Table::new()),
        Err(cause) => Err(format!("cannot read {}: {cause}", file.display())),
    }
}

/// Tables are merged key by key. Lists of rules are joined, with the higher ones first.
fn merge(lower: &mut Table, higher: Table) {
    for (key, value) in higher {
        match (lower.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            (Some(Value::Array(old)), Value::Array(new))
                if key == "overrides" || key == "scripts" =>
            {
                old.splice(..0, new);
            }
            (_, value) => {
                lower.insert(key, value);
            }
        }
    }
}
