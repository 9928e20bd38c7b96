//! Parses the values of `--part` and `--parts`, and resolves `auto`.

use std::str::FromStr;
use std::time::Duration;

use super::ci_job::{CiJob, JobTotal};
use crate::error::{Error, OrMachineFault, Result};
use crate::plan::balance::MAX_PARTS;
use crate::plan::stage::Parts;

/// A part as the user names it: `2` or `part2`.
#[derive(Clone, Copy, Debug)]
pub struct PartName(usize);

impl PartName {
    /// The part's index. Fails if a plan with this many parts has no such part.
    pub fn index_among(self, part_count: usize) -> Result<usize> {
        let Self(index) = self;
        if index >= part_count {
            let last = part_count.saturating_sub(1);
            return Err(Error::input(format!(
                "there is no part{index}: the plan has part0 to part{last}"
            )));
        }
        Ok(index)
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

/// The value of `--part`.
#[derive(Clone, Copy, Debug)]
pub enum PartChoice {
    Named(PartName),
    /// The part whose index is that of the CI system's parallel job.
    Auto,
}

impl PartChoice {
    /// The number of parallel jobs, if the choice is `auto` and the CI system gives that number.
    pub fn parallel_job_count(self) -> Result<Option<usize>> {
        let Self::Auto = self else {
            return Ok(None);
        };
        let Some(JobTotal { count, variable }) = CiJob::from_env()?.total else {
            return Ok(None);
        };
        if count > MAX_PARTS {
            return Err(Error::input(format!(
                "--part auto: {variable} is {count}, and a plan has {MAX_PARTS} parts at most"
            )));
        }
        Ok(Some(count))
    }

    /// The part's index, whether or not the plan has such a part.
    pub fn unchecked_index(self) -> Result<usize> {
        match self {
            Self::Named(PartName(index)) => Ok(index),
            Self::Auto => Ok(CiJob::from_env()?.part),
        }
    }

    /// The part's index. Fails if the choice does not fit a plan with this many parts.
    pub fn index_among(self, part_count: usize) -> Result<usize> {
        match self {
            Self::Named(name) => name.index_among(part_count),
            Self::Auto => {
                let part = CiJob::from_env()?.part_in(part_count)?;
                confirm_sharding_to_bazel()?;
                Ok(part)
            }
        }
    }
}

/// Bazel fails a sharded test unless the test creates this file, to show that it ran only its
/// shard.
fn confirm_sharding_to_bazel() -> Result<()> {
    let file = std::env::var_os("TEST_SHARD_STATUS_FILE").unwrap_or_default();
    if file.is_empty() {
        return Ok(());
    }
    std::fs::write(&file, "").or_machine_fault(|| format!("write {}", file.display()))
}

impl FromStr for PartChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "auto" {
            return Ok(Self::Auto);
        }
        text.parse()
            .map(Self::Named)
            .map_err(|_| "write a part as 2, part2 or auto; the first is 0")
    }
}

/// The value of `--parts`.
#[derive(Clone, Copy, Debug)]
pub enum PartCount {
    Exactly(usize),
    /// The fewest parts that meet `--target`.
    Auto,
}

impl PartCount {
    /// Combines `--parts` with `--target`, which is required for `auto` and refused otherwise.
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
        if text == "auto" {
            return Ok(Self::Auto);
        }
        match text.parse() {
            Ok(count @ 1..=MAX_PARTS) => Ok(Self::Exactly(count)),
            _ => Err("give a number from 1 to 4096, or auto"),
        }
    }
}
