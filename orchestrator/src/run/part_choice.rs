//! The values of `--part` and `--parts`.

use std::str::FromStr;
use std::time::Duration;

use super::ci_job::CiJob;
use crate::error::{Error, OrMachine, Result};
use crate::plan::balance::MAX_PARTS;
use crate::plan::stage::Parts;

/// `2` or `part2`.
#[derive(Clone, Copy, Debug)]
pub struct PartName(usize);

impl PartName {
    /// The part's index, in a plan of so many parts.
    pub fn among(self, parts: usize) -> Result<usize> {
        if self.0 < parts {
            return Ok(self.0);
        }
        let last = parts.saturating_sub(1);
        Err(Error::input(format!(
            "there is no part{}: the plan has part0 to part{last}",
            self.0
        )))
    }
}

impl FromStr for PartName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.strip_prefix("part").unwrap_or(text);
        number
            .parse()
            .map(Self)
            .map_err(|_| "write a part as 2 or part2; the first is 0")
    }
}

/// `--part`, which the CI system may settle.
#[derive(Clone, Copy, Debug)]
pub enum PartChoice {
    Named(PartName),
    Auto,
}

impl PartChoice {
    /// The number of parallel jobs, where the CI system tells it.
    pub fn total(self) -> Result<Option<usize>> {
        let Self::Auto = self else { return Ok(None) };
        match ci_job()?.total {
            Some((total, name)) if total > MAX_PARTS => Err(Error::input(format!(
                "--part auto: {name} is {total}, and a plan has {MAX_PARTS} parts at most"
            ))),
            total => Ok(total.map(|(total, _)| total)),
        }
    }

    /// The part's index, whether or not the plan has such a part.
    pub fn number(self) -> Result<usize> {
        match self {
            Self::Named(PartName(number)) => Ok(number),
            Self::Auto => Ok(ci_job()?.part),
        }
    }

    pub fn among(self, parts: usize) -> Result<usize> {
        let part = match self {
            Self::Named(name) => return name.among(parts),
            Self::Auto => ci_job()?.among(parts)?,
        };
        // Bazel fails a sharded test that does not say, by this file, that it ran only its shard.
        if let Some(file) =
            std::env::var_os("TEST_SHARD_STATUS_FILE").filter(|file| !file.is_empty())
        {
            std::fs::write(&file, "").or_machine(|| format!("write {}", file.display()))?;
        }
        Ok(part)
    }
}

fn ci_job() -> Result<CiJob> {
    CiJob::read(&|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
}

impl FromStr for PartChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            _ => text
                .parse()
                .map(Self::Named)
                .map_err(|_| "write a part as 2, part2 or auto; the first is 0"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum PartCount {
    Exactly(usize),
    /// The fewest that meet `--target`.
    Auto,
}

impl PartCount {
    pub fn with_target(self, target: Option<Duration>) -> Result<Parts> {
        match (self, target) {
            (Self::Exactly(count), None) => Ok(Parts::Exactly(count)),
            (Self::Auto, Some(target)) => Ok(Parts::Within(target)),
            (Self::Auto, None) => Err(Error::input("--parts auto needs a --target, such as 30m")),
            (Self::Exactly(_), Some(_)) => Err(Error::input("--target goes with --parts auto")),
        }
    }
}

impl FromStr for PartCount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(count @ 1..=MAX_PARTS) => Ok(Self::Exactly(count)),
            _ if text == "auto" => Ok(Self::Auto),
            _ => Err("give a number from 1 to 4096, or auto"),
        }
    }
}
