//! The results of the self-test.

use serde::Serialize;

use crate::error::Error;
use crate::host::gpu::status::MachineStatus;

/// The document of `ci-run machine --check --json`.
#[derive(Serialize)]
pub struct Report {
    /// The state of the machine before the first check.
    #[serde(flatten)]
    pub machine: MachineStatus,
    pub ci_run_version: &'static str,
    /// No check failed. Some may have been skipped.
    pub passed: bool,
    pub checks: Vec<Check>,
}

/// The result of one check.
#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub result: Outcome,
    /// For people: what the check saw, or why it failed or was skipped.
    pub detail: String,
    pub duration_s: f64,
}

/// How a check ended.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    /// The check does not apply to this machine, or an earlier failure left it no device to use.
    Skipped,
}

impl Outcome {
    /// The outcome's name on the console.
    pub fn label(self) -> &'static str {
        match self {
            Self::Passed => "PASSED",
            Self::Failed => "FAILED",
            Self::Skipped => "SKIPPED",
        }
    }
}

/// The return type of a check's function. An error is a failure, so that a check can use `?`.
pub type CheckResult = Result<Finding, String>;

/// The part of a [`Check`] that the check's function determines.
pub struct Finding {
    pub outcome: Outcome,
    pub detail: String,
}

pub fn passed(detail: impl Into<String>) -> CheckResult {
    Ok(Finding {
        outcome: Outcome::Passed,
        detail: detail.into(),
    })
}

pub fn skipped(reason: &str) -> CheckResult {
    Ok(Finding {
        outcome: Outcome::Skipped,
        detail: reason.to_owned(),
    })
}

/// An error's message for a check's detail, with its indented lines joined by semicolons.
pub fn on_one_line(error: &Error) -> String {
    error.message().replace("\n ", ";")
}
