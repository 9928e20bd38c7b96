//! What the caller asks of a pipeline.

use crate::run::shared::run_id::RunId;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use super::rules::flags::Flags;
use crate::results::pipeline::ExecutorKind;

/// The options of `ci-run pipeline`, apart from those that only shape its output.
///
/// A resumed pipeline keeps its stages, plans and settings, so it ignores the options for those.
pub struct Request {
    pub mode: Mode,
    /// The folder of the pipeline to resume, or `latest`. `None` starts a new pipeline.
    pub resume: Option<PathBuf>,
    /// The shared run into which `--emit` puts the plans.
    pub run_id: Option<RunId>,
    pub flags: Flags,
    /// Files that differ from the merge base with this git ref count as changed.
    pub base: Option<String>,
    /// The commit with which `--triage` compares, if the bot has named one in place of `base`.
    pub triage_base: Option<String>,
    pub triage_budget: Duration,
    /// The splits that the bot has found not to be needed. If there are any, this replaces `base`.
    pub not_needed: Vec<String>,
    /// The splits whose `allow_failure` the bot overrules, since the base branch does not have it.
    pub must_pass: Vec<String>,
    /// Run only the red tests of the pipeline in this folder, or of `latest`.
    pub failed: Option<PathBuf>,
    pub executor: ExecutorKind,
    /// Whether the caller named the executor, instead of leaving it to the default.
    pub names_executor: bool,
    /// How many jobs may run at once. `None` is the executor's default.
    pub max_jobs: Option<NonZeroUsize>,
    /// Every test stays in its planned part.
    pub no_steal: bool,
    /// The GPUs that each machine pretends to have, as `NAME:COUNT`.
    pub simulate_gpus: Option<String>,
    /// Update the durations files with what the tests took.
    pub store_durations: bool,
    /// The folder for the results. `None` is a new one in the project's state folder.
    pub out: Option<PathBuf>,
    pub cancel_when_stdin_closes: bool,
    /// Show the output of every job's tests and servers as it comes.
    pub stream: bool,
    /// Print no line about progress, or about a stage that passes.
    pub quiet: bool,
}

/// What to do with a new pipeline once its stages are planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Run,
    /// Only show the stages and their cost.
    DryRun,
    /// Write the plans, and leave the jobs to GitHub Actions.
    EmitGithubMatrix,
}

impl Request {
    /// Whether the jobs will run on this machine, so that the hardware which it lacks matters.
    pub fn runs_on_this_machine(&self) -> bool {
        self.executor == ExecutorKind::Local && self.mode != Mode::EmitGithubMatrix
    }
}
