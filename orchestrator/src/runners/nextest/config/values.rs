//! The types of the values in `nextest.toml`. Most have a short form, and a long one that is a
//! table.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::runners::builtin_worker::child::TimeLimit;

/// nextest's default for the `period` of a `slow-timeout`.
const DEFAULT_PERIOD: Duration = Duration::from_secs(60);
/// nextest's default for the `grace-period` of a `slow-timeout`.
const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(10);

/// A length of time, such as `"1m 30s"`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeSpan(pub Duration);

impl TryFrom<String> for TimeSpan {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(Self)
    }
}

impl From<TimeSpan> for String {
    fn from(span: TimeSpan) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

/// The result that a setting assigns to a test that times out, leaks or is flaky.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PassOrFail {
    #[default]
    Pass,
    Fail,
}

/// A number of threads, which may depend on the machine.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ThreadCount {
    NumCpus,
    NumTestThreads,
    /// A negative number means that many fewer than the number of CPUs.
    #[serde(untagged)]
    Number(isize),
}

impl ThreadCount {
    /// The actual number, which is at least 1. `test_threads` is what `num-test-threads` means.
    pub fn resolve(self, test_threads: usize) -> usize {
        let count = match self {
            Self::NumCpus => cpu_count(),
            Self::NumTestThreads => test_threads,
            Self::Number(number) if number < 0 => cpu_count().saturating_add_signed(number),
            Self::Number(number) => number.unsigned_abs(),
        };
        count.max(1)
    }
}

pub fn cpu_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The value of `slow-timeout`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub enum SlowTimeout {
    /// A period alone only marks a test as slow, and never terminates it.
    Period(String),
    Table {
        period: Option<TimeSpan>,
        /// After how many periods the test is terminated.
        terminate_after: Option<u32>,
        grace_period: Option<TimeSpan>,
        on_timeout: Option<PassOrFail>,
    },
}

impl SlowTimeout {
    /// When the process is to be terminated, if ever.
    pub fn limit(&self) -> Option<TimeLimit> {
        let Self::Table {
            period,
            terminate_after: Some(period_count),
            grace_period,
            ..
        } = self
        else {
            return None;
        };
        let period = period.map_or(DEFAULT_PERIOD, |span| span.0);
        Some(TimeLimit {
            after: period.saturating_mul(*period_count),
            grace: grace_period.map_or(DEFAULT_GRACE_PERIOD, |span| span.0),
        })
    }

    pub fn passes_on_timeout(&self) -> bool {
        match self {
            Self::Period(_) => false,
            Self::Table { on_timeout, .. } => *on_timeout == Some(PassOrFail::Pass),
        }
    }
}

/// The value of `leak-timeout`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum LeakTimeout {
    Period(TimeSpan),
    Table {
        period: TimeSpan,
        result: Option<PassOrFail>,
    },
}

impl LeakTimeout {
    /// How long a test's output may stay open after the test has exited, or `None` if a leak is
    /// no failure.
    pub fn limit(&self) -> Option<Duration> {
        match self {
            Self::Table {
                period,
                result: Some(PassOrFail::Fail),
            } => Some(period.0),
            _ => None,
        }
    }
}

/// The value of `retries`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub enum Retries {
    Count(u32),
    Table {
        backoff: Backoff,
        count: u32,
        delay: Option<TimeSpan>,
        max_delay: Option<TimeSpan>,
        jitter: Option<bool>,
    },
}

/// How the delay between retries grows.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backoff {
    Fixed,
    Exponential,
}

impl Retries {
    /// How many times a test may run, counting the first attempt.
    pub fn max_attempts(self) -> u32 {
        match self {
            Self::Count(count) | Self::Table { count, .. } => count.saturating_add(1),
        }
    }

    /// How long to wait after an attempt that failed. Attempts are numbered from 1.
    pub fn delay_after(self, attempt: u32) -> Duration {
        let Self::Table {
            backoff,
            delay: Some(first_delay),
            max_delay,
            jitter,
            ..
        } = self
        else {
            return Duration::ZERO;
        };
        let mut delay = first_delay.0;
        if backoff == Backoff::Exponential {
            delay = delay.saturating_mul(2_u32.saturating_pow(attempt - 1));
        }
        if let Some(max_delay) = max_delay {
            delay = delay.min(max_delay.0);
        }
        if jitter == Some(true) {
            delay = delay.mul_f64(0.5 + fastrand::f64() / 2.0);
        }
        delay
    }
}

/// A string, or a list of strings.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(string) => std::slice::from_ref(string),
            Self::Many(strings) => strings,
        }
    }
}

/// The `command` of a set-up script or a wrapper script.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub enum ScriptCommand {
    Line(OneOrMany),
    Table {
        command_line: OneOrMany,
        relative_to: Option<RelativeTo>,
        #[serde(default)]
        env: BTreeMap<String, String>,
    },
}

/// The folder that the path of a script's program starts from.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RelativeTo {
    None,
    Target,
    WorkspaceRoot,
}

impl ScriptCommand {
    /// The program and its arguments. The list is empty if a shell could not split the line.
    pub fn argv(&self, workspace_root: &Path, target_folder: &Path) -> Vec<String> {
        let mut argv = match self.command_line() {
            OneOrMany::One(line) => shlex::split(line).unwrap_or_default(),
            OneOrMany::Many(argv) => argv.clone(),
        };
        let base_folder = match self.relative_to() {
            RelativeTo::None => return argv,
            RelativeTo::Target => target_folder,
            RelativeTo::WorkspaceRoot => workspace_root,
        };
        if let Some(program) = argv.first_mut() {
            *program = base_folder.join(&program).to_string_lossy().into_owned();
        }
        argv
    }

    /// The environment variables that the command's `env` sets.
    pub fn variables(&self) -> BTreeMap<String, String> {
        match self {
            Self::Line(_) => BTreeMap::new(),
            Self::Table { env, .. } => env.clone(),
        }
    }

    fn command_line(&self) -> &OneOrMany {
        match self {
            Self::Line(command_line) | Self::Table { command_line, .. } => command_line,
        }
    }

    fn relative_to(&self) -> RelativeTo {
        match self {
            Self::Line(_) => RelativeTo::None,
            Self::Table { relative_to, .. } => relative_to.unwrap_or(RelativeTo::None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse<T: serde::de::DeserializeOwned>(value: &str) -> T {
        value.parse::<toml::Value>().unwrap().try_into().unwrap()
    }

    #[test]
    fn only_terminate_after_sets_a_limit() {
        for (value, expected_seconds) in [
            ("'5s'", None),
            ("{ period = '5s' }", None),
            ("{ period = '1m 1s', terminate-after = 2 }", Some(122)),
            ("{ terminate-after = 3 }", Some(180)),
        ] {
            let limit = parse::<SlowTimeout>(value).limit();
            let seconds = limit.map(|limit| limit.after.as_secs());
            assert_eq!(seconds, expected_seconds, "{value}");
        }
    }

    #[test]
    fn retries_back_off() {
        for (value, expected_seconds) in [
            ("3", [0, 0, 0]),
            ("{ backoff = 'fixed', count = 3, delay = '2s' }", [2, 2, 2]),
            (
                "{ backoff = 'exponential', count = 3, delay = '2s', max-delay = '5s' }",
                [2, 4, 5],
            ),
        ] {
            let retries: Retries = parse(value);
            assert_eq!(retries.max_attempts(), 4);
            let seconds = [1, 2, 3].map(|attempt| retries.delay_after(attempt).as_secs());
            assert_eq!(seconds, expected_seconds, "{value}");
        }
    }

    #[test]
    fn thread_counts_may_be_relative() {
        for (value, threads) in [
            ("3", 3),
            ("'num-test-threads'", 7),
            ("'num-cpus'", cpu_count()),
            ("-100000", 1),
        ] {
            assert_eq!(parse::<ThreadCount>(value).resolve(7), threads, "{value}");
        }
    }
}
