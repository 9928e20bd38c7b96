//! The values in `nextest.toml`. Most have a short form and a long one.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::runners::native::child::Limit;

const DEFAULT_PERIOD: Duration = Duration::from_secs(60);
const DEFAULT_GRACE: Duration = Duration::from_secs(10);

/// A length of time, such as `"1m 30s"`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(Self)
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    #[default]
    Pass,
    Fail,
}

/// A number of threads.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Count {
    NumCpus,
    NumTestThreads,
    /// A negative one counts back from the number of CPUs.
    #[serde(untagged)]
    Number(isize),
}

pub fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Count {
    pub fn resolve(self, test_threads: usize) -> usize {
        let count = match self {
            Self::NumCpus => cpus(),
            Self::NumTestThreads => test_threads,
            Self::Number(number) if number < 0 => cpus().saturating_add_signed(number),
            Self::Number(number) => number.unsigned_abs(),
        };
        count.max(1)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub enum SlowTimeout {
    /// Only marks a test as slow.
    Period(String),
    Table {
        period: Option<Span>,
        terminate_after: Option<u32>,
        grace_period: Option<Span>,
        on_timeout: Option<Verdict>,
    },
}

impl SlowTimeout {
    pub fn limit(&self) -> Option<Limit> {
        let Self::Table {
            period,
            terminate_after,
            grace_period,
            ..
        } = self
        else {
            return None;
        };
        Some(Limit {
            after: period
                .map_or(DEFAULT_PERIOD, |span| span.0)
                .saturating_mul((*terminate_after)?),
            grace: grace_period.map_or(DEFAULT_GRACE, |span| span.0),
        })
    }

    pub fn passes_on_timeout(&self) -> bool {
        matches!(
            self,
            Self::Table {
                on_timeout: Some(Verdict::Pass),
                ..
            }
        )
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Leak {
    Period(Span),
    Table {
        period: Span,
        result: Option<Verdict>,
    },
}

impl Leak {
    /// How long a test's output may stay open after its end, if more than that is a failure.
    pub fn limit(&self) -> Option<Duration> {
        match self {
            Self::Table {
                period,
                result: Some(Verdict::Fail),
            } => Some(period.0),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub enum Retries {
    Count(u32),
    Table {
        backoff: Backoff,
        count: u32,
        delay: Option<Span>,
        max_delay: Option<Span>,
        jitter: Option<bool>,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backoff {
    Fixed,
    Exponential,
}

impl Retries {
    pub fn attempts(self) -> u32 {
        let (Self::Count(count) | Self::Table { count, .. }) = self;
        count.saturating_add(1)
    }

    /// The pause after an attempt that failed. The first attempt is 1.
    pub fn delay_after(self, attempt: u32) -> Duration {
        let Self::Table {
            backoff,
            delay: Some(Span(mut delay)),
            max_delay,
            jitter,
            ..
        } = self
        else {
            return Duration::ZERO;
        };
        if backoff == Backoff::Exponential {
            delay = delay.saturating_mul(2_u32.saturating_pow(attempt - 1));
        }
        delay = max_delay.map_or(delay, |most| delay.min(most.0));
        if jitter == Some(true) {
            delay.mul_f64(0.5 + fastrand::f64() / 2.0)
        } else {
            delay
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub enum ScriptCommand {
    Line(OneOrMany),
    Table {
        command_line: OneOrMany,
        relative_to: Option<Base>,
        #[serde(default)]
        env: BTreeMap<String, String>,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Base {
    None,
    Target,
    WorkspaceRoot,
}

impl ScriptCommand {
    /// The program and its arguments. Empty if the line is not one that a shell could split.
    pub fn words(&self, workspace_root: &Path, target_folder: &Path) -> Vec<String> {
        let (Self::Line(line)
        | Self::Table {
            command_line: line, ..
        }) = self;
        let mut words = match line {
            OneOrMany::One(line) => shlex::split(line).unwrap_or_default(),
            OneOrMany::Many(words) => words.clone(),
        };
        let base = match self {
            Self::Table {
                relative_to: Some(Base::Target),
                ..
            } => target_folder,
            Self::Table {
                relative_to: Some(Base::WorkspaceRoot),
                ..
            } => workspace_root,
            _ => return words,
        };
        if let Some(program) = words.first_mut() {
            *program = base.join(&program).to_string_lossy().into_owned();
        }
        words
    }

    pub fn variables(&self) -> BTreeMap<String, String> {
        match self {
            Self::Line(_) => BTreeMap::new(),
            Self::Table { env, .. } => env.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: serde::de::DeserializeOwned>(value: &str) -> T {
        value.parse::<toml::Value>().unwrap().try_into().unwrap()
    }

    #[test]
    fn only_terminate_after_sets_a_limit() {
        for (value, seconds) in [
            ("'5s'", None),
            ("{ period = '5s' }", None),
            ("{ period = '1m 1s', terminate-after = 2 }", Some(122)),
            ("{ terminate-after = 3 }", Some(180)),
        ] {
            assert_eq!(
                read::<SlowTimeout>(value)
                    .limit()
                    .map(|limit| limit.after.as_secs()),
                seconds,
                "{value}"
            );
        }
    }

    #[test]
    fn retries_back_off() {
        for (value, seconds) in [
            ("3", [0, 0, 0]),
            ("{ backoff = 'fixed', count = 3, delay = '2s' }", [2, 2, 2]),
            (
                "{ backoff = 'exponential', count = 3, delay = '2s', max-delay = '5s' }",
                [2, 4, 5],
            ),
        ] {
            let retries: Retries = read(value);
            assert_eq!(retries.attempts(), 4);
            assert_eq!(
                [1, 2, 3].map(|attempt| retries.delay_after(attempt).as_secs()),
                seconds,
                "{value}"
            );
        }
    }

    #[test]
    fn counts_may_be_relative() {
        for (value, threads) in [
            ("3", 3),
            ("'num-test-threads'", 7),
            ("'num-cpus'", cpus()),
            ("-100000", 1),
        ] {
            assert_eq!(read::<Count>(value).resolve(7), threads, "{value}");
        }
    }
}
