//! `pipeline.json`. Later releases must read it: add fields with defaults, change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::journal::record::Stop;
use super::verdict::{Outcome, Report, Verdict};
use crate::error::exit;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    pub version: u32,
    pub id: String,
    /// RFC 3339.
    #[serde(default)]
    pub started: String,
    pub commit: Option<String>,
    /// Files differed from the commit, at its start or later, so its passes say nothing about that.
    pub dirty: bool,
    /// A hash of how the checkout differed from the commit at its start. `--resume` needs the same.
    #[serde(default)]
    pub changes: Option<String>,
    /// None until it has ended.
    pub verdict: Option<Verdict>,
    pub stopped: Option<Stop>,
    pub partial: bool,
    pub degraded: bool,
    pub fail_fast: bool,
    pub stages: Vec<String>,
    /// Required stages that it does not run.
    pub left_out: Vec<String>,
    pub gpu_minutes: f64,
    /// By the stage's name.
    pub details: BTreeMap<String, StageRow>,
    pub setting: Setting,
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StageRow {
    pub why: String,
    pub gpu: Option<String>,
    /// The tests that it runs, and those that it reuses.
    pub tests: usize,
    pub reused: usize,
    /// Of its longest part.
    pub estimate_s: f64,
    pub gpu_minutes: f64,
    /// A hash of all besides the commit that a pass depends on.
    pub configuration: String,
    /// By suite, a hash of its interpreter and packages, or of its compiler. Empty where no pass is kept.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub installed: BTreeMap<String, String>,
    /// None until it has ended.
    pub verdict: Option<Verdict>,
    pub stopped: Option<Stop>,
    pub degraded: bool,
    pub totals: BTreeMap<Outcome, usize>,
}

/// What `--resume` must do as the first command did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub executor: Kind,
    pub simulate_gpus: Option<String>,
    /// `PYTHONHASHSEED`.
    pub seed: String,
    pub high_priority: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// This machine
    #[default]
    Local,
    /// A job for each part
    Slurm,
}

/// One `ci-run run`. Its number is its place in `jobs`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub stage: String,
    /// None for all parts of the stage.
    pub part: Option<usize>,
    /// How often these tests were lost with a machine before.
    pub losses: u32,
    pub state: State,
    /// The executor's own id for it.
    pub id: Option<String>,
    /// A hash of when the checkout's files were written, as it was submitted. A job that is killed cannot compare them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_times: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Waiting,
    /// Recorded before the job is handed over, so that no job exists unknown to `--resume`.
    Submitted,
    /// Its results are in the stage's folder.
    Ended,
}

impl Pipeline {
    pub fn take_report(&mut self, report: &Report) {
        if let Some(row) = self.details.get_mut(&report.stage) {
            (row.verdict, row.stopped, row.degraded) =
                (Some(report.verdict), report.stopped, report.degraded);
            row.totals.clone_from(&report.totals);
        }
        self.dirty |= report.dirty;
        self.partial |= report.partial;
        self.degraded |= report.degraded;
    }

    /// A stage with no verdict is red. A test's own failure outranks a machine fault.
    pub fn conclude(&mut self) {
        let any = |verdict| {
            self.details
                .values()
                .any(|row| row.verdict.unwrap_or(Verdict::Failed) == verdict)
        };
        self.verdict = Some(match self.stopped {
            Some(Stop::Signal(_)) => Verdict::Cancelled,
            _ if any(Verdict::Failed) || any(Verdict::Cancelled) => Verdict::Failed,
            _ if any(Verdict::MachineFault) => Verdict::MachineFault,
            _ => Verdict::Passed,
        });
    }

    pub fn exit_code(&self) -> u8 {
        self.verdict
            .map_or(exit::RED, |verdict| verdict.exit_code(self.stopped))
    }
}
