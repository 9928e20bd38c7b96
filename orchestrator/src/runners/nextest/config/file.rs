//! The tables of `nextest.toml`, and how several such files are merged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::values::{
    LeakTimeout, OneOrMany, PassOrFail, Retries, ScriptCommand, SlowTimeout, ThreadCount, TimeSpan,
};

/// Keys that the worker can safely ignore. They only shape nextest's own output or its order of
/// tests, or nextest has already applied them while listing.
const KEYS_WITHOUT_EFFECT: [&str; 11] = [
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

/// The whole of `nextest.toml`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Config {
    nextest_version: Option<NextestVersion>,
    #[serde(rename = "profile")]
    pub profiles: BTreeMap<String, ProfileTable>,
    pub test_groups: BTreeMap<String, TestGroup>,
    pub scripts: Scripts,
    /// The older spelling of `scripts.setup`.
    script: IndexMap<String, SetupScript>,
}

impl Config {
    /// Reads and merges files, of which the last has the highest priority.
    pub fn read(files: &[PathBuf]) -> Result<Self, String> {
        let mut merged = Table::new();
        for file in files {
            merge(&mut merged, read_table(file)?);
        }
        merged.try_into().map_err(|cause: toml::de::Error| {
            let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
            let cause = cause.to_string();
            format!("cannot obey {}: {}", names.join(" and "), cause.trim_end())
        })
    }

    /// The set-up scripts of both spellings, in the order in which they run.
    pub fn setup_scripts(&self) -> IndexMap<String, SetupScript> {
        let mut scripts = self.scripts.setup.clone();
        scripts.extend(self.script.clone());
        scripts
    }

    /// The `nextest-version` setting alone, as TOML.
    pub fn version_settings(&self) -> String {
        let line = |kind: &str, version: &str| format!("nextest-version.{kind} = {version:?}\n");
        match &self.nextest_version {
            None => String::new(),
            Some(NextestVersion::Required(version)) => line("required", version),
            Some(NextestVersion::ByKind(versions)) => versions
                .iter()
                .map(|(kind, version)| line(kind, version))
                .collect(),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum NextestVersion {
    Required(String),
    /// The keys are `required` and `recommended`.
    ByKind(BTreeMap<String, String>),
}

/// A `[profile.NAME]` table as it is written, without the settings that it inherits.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ProfileTable {
    pub inherits: Option<String>,
    pub test_threads: Option<ThreadCount>,
    pub global_timeout: Option<TimeSpan>,
    pub overrides: Vec<Rule>,
    pub scripts: Vec<Rule>,
    #[serde(flatten)]
    pub settings: Settings,
}

/// An item of a profile's `overrides` or `scripts`, which holds settings for some of the tests.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub filter: Option<String>,
    pub platform: Option<PlatformCondition>,
    #[serde(flatten)]
    pub settings: Settings,
}

/// A rule's `platform`. Each string is a target triple or a `cfg()` expression.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum PlatformCondition {
    Target(String),
    Table {
        host: Option<String>,
        target: Option<String>,
    },
}

/// The settings that can differ from test to test.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    pub test_group: Option<String>,
    pub threads_required: Option<ThreadCount>,
    pub slow_timeout: Option<SlowTimeout>,
    pub leak_timeout: Option<LeakTimeout>,
    pub retries: Option<Retries>,
    pub flaky_result: Option<PassOrFail>,
    pub run_extra_args: Option<Vec<String>>,
    pub setup: Option<OneOrMany>,
    pub run_wrapper: Option<String>,
    #[serde(flatten, skip_serializing)]
    pub other_keys: BTreeMap<String, IgnoredAny>,
}

impl Settings {
    /// The keys that ci-run does not know. Any of them might change a test's result.
    pub fn unknown_keys(&self) -> impl Iterator<Item = &String> {
        self.other_keys
            .keys()
            .filter(|key| !KEYS_WITHOUT_EFFECT.contains(&key.as_str()))
    }

    /// Whether any of these settings still matters once the tests have been listed.
    pub fn affect_running(&self) -> bool {
        let known_settings = Self {
            other_keys: BTreeMap::new(),
            ..self.clone()
        };
        known_settings != Self::default()
    }

    pub fn setup_script_names(&self) -> &[String] {
        match &self.setup {
            Some(names) => names.as_slice(),
            None => &[],
        }
    }

    /// How many times a test may run, counting the first attempt.
    pub fn max_attempts(&self) -> u32 {
        self.retries.map_or(1, Retries::max_attempts)
    }
}

/// An entry of `[test-groups]`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct TestGroup {
    pub max_threads: ThreadCount,
}

/// The `[scripts]` table.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scripts {
    /// The scripts run in the order in which they are defined.
    setup: IndexMap<String, SetupScript>,
    pub wrapper: BTreeMap<String, WrapperScript>,
}

/// A command that runs once, before the tests that need it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SetupScript {
    pub command: ScriptCommand,
    pub slow_timeout: Option<SlowTimeout>,
    pub leak_timeout: Option<LeakTimeout>,
    #[serde(default)]
    pub capture_stdout: bool,
    #[serde(default)]
    pub capture_stderr: bool,
}

impl SetupScript {
    /// Whether nextest would fail the script if it left a process that holds its output open.
    /// nextest can only notice that in output that it captures.
    pub fn fails_on_leak(&self) -> bool {
        let is_captured = self.capture_stdout || self.capture_stderr;
        let leak_limit = self.leak_timeout.as_ref().and_then(LeakTimeout::limit);
        is_captured && leak_limit.is_some()
    }
}

/// A command that goes in front of a test binary.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct WrapperScript {
    pub command: ScriptCommand,
    #[serde(default)]
    pub target_runner: TargetRunnerPosition,
}

/// Where Cargo's target runner goes when a test has a wrapper script too.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TargetRunnerPosition {
    #[default]
    Ignore,
    OverridesWrapper,
    WithinWrapper,
    AroundWrapper,
}

/// Reads a TOML file. A file that does not exist counts as empty.
pub fn read_table(file: &Path) -> Result<Table, String> {
    match fs::read_to_string(file) {
        Ok(text) => text
            .parse()
            .map_err(|cause| format!("cannot read {}: {cause}", file.display())),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Table::new()),
        Err(cause) => Err(format!("cannot read {}: {cause}", file.display())),
    }
}

/// Merges a table of higher priority into one of lower priority, key by key.
///
/// Lists of rules are joined, with the rules of higher priority first. Other values are replaced.
fn merge(lower: &mut Table, higher: Table) {
    for (key, value) in higher {
        let holds_rules = key == "overrides" || key == "scripts";
        match (lower.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            (Some(Value::Array(old)), Value::Array(new)) if holds_rules => {
                old.splice(..0, new);
            }
            (_, value) => {
                lower.insert(key, value);
            }
        }
    }
}
