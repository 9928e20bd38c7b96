//! A task: a request, and what the bot has done about it so far.
//!
//! A task is `New` until the bot has decided on it. Most decisions make it `Done` at once. An
//! approved run is first `Queued` and then `Running`, and it is `Done` when it ends or is aborted.
//!
//! The queue stores these types as JSON, and must read what released versions wrote. Give each new
//! field a default, and never change a stored name.

use serde::{Deserialize, Serialize};

use super::request::Request;

/// One row of the queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// The row's id. Replies show it as the number of the run.
    #[serde(skip)]
    pub id: i64,
    pub request: Request,
    pub state: TaskState,
    /// The name of the bot process that is working on the task.
    pub owner: String,
    /// The text that is hidden in the reply, so that the bot can find the reply after a crash. It
    /// is random, so nobody can post a comment with it first and have that taken for the reply.
    #[serde(rename = "mark")]
    pub marker: String,
    /// The id of the reply, once GitHub has confirmed it.
    pub reply_id: Option<u64>,
    /// The author lacks the role that every command needs.
    #[serde(rename = "from_stranger")]
    pub is_unauthorized: bool,
    pub run: Option<ApprovedRun>,
    /// Read this through [`Task::action`], since tasks from older versions lack it.
    #[serde(default, rename = "effect")]
    pub recorded_action: Option<Action>,
}

/// What a command has done besides replying. Every action aborts the runs that were requested
/// before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Run,
    Kill,
    /// `skip` or `reuse-pipeline` has passed the commit without testing it.
    #[serde(rename = "pass")]
    PassUntested,
}

/// How far a task has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    #[default]
    New,
    Queued,
    Running,
    Done,
}

/// Everything that was approved for a run. None of it is looked up again, so a push or a change of
/// policy after the approval cannot alter what runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApprovedRun {
    pub commit: String,
    pub stages: Vec<String>,
    /// The required stages that the run does not include.
    pub left_out: Vec<String>,
    /// The stages with `only_if_changed` that the pull request does not concern.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_needed: Vec<String>,
    /// The run covers only some of the required tests, so it must not set the required status.
    pub partial: bool,
    pub from_fork: bool,
    pub high_priority: bool,
    /// The arguments for `ci-run pipeline`.
    pub args: Vec<String>,
    /// With `--triage`, the commit to compare with, which the run's checkout must have too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub triage_base: Option<String>,
    /// For `--failed`, the id of the task whose red tests this run repeats.
    #[serde(rename = "failed_of")]
    pub repeats_failures_of: Option<i64>,
    /// The command in front of the pipeline, which keeps it away from the bot's files and secrets.
    pub wrapper: Vec<String>,
    /// The name of the status that branch protection requires.
    #[serde(rename = "status")]
    pub required_status: String,
    /// The end of the names of the run's folder and log. It is random, so that nobody else can have
    /// created a file or link at those paths, which the bot writes to and removes.
    #[serde(default)]
    pub name_suffix: String,
    /// How often the run has been started. A server starts it again after a crash.
    #[serde(rename = "starts")]
    pub start_count: u32,
    /// `None` until the run has ended.
    pub result: Option<RunResult>,
}

/// What the bot remembers of a run that has ended. The default is an aborted run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    #[serde(rename = "ending")]
    pub conclusion: Conclusion,
    /// The run covered every required stage of a clean checkout, on real GPUs.
    #[serde(rename = "whole")]
    pub is_full: bool,
    pub red_stages: Vec<String>,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    MachineFault,
    #[default]
    Aborted,
}

impl Task {
    /// Returns a task that is not in the queue, for finding out what the bot would decide.
    pub fn unsaved(request: Request) -> Self {
        Self {
            request,
            ..Self::default()
        }
    }

    pub fn action(&self) -> Option<Action> {
        if self.run.is_some() {
            Some(Action::Run)
        } else {
            self.recorded_action
        }
    }

    pub fn is_from_merge_queue(&self) -> bool {
        self.request.merge_group.is_some()
    }

    pub fn is_queued_or_running(&self) -> bool {
        matches!(self.state, TaskState::Queued | TaskState::Running)
    }

    /// Returns the name of the run's folder, which is also the stem of its log.
    pub fn run_name(&self) -> String {
        let suffix = self.run.as_ref().map_or("", |run| &run.name_suffix);
        format!("run-{}{suffix}", self.id)
    }

    /// Returns `None` unless the task has a run that has ended.
    pub fn conclusion(&self) -> Option<Conclusion> {
        let result = self.run.as_ref()?.result.as_ref()?;
        Some(result.conclusion)
    }
}

impl ApprovedRun {
    /// Whether the pipeline stops at its first failure.
    pub fn fails_fast(&self) -> bool {
        !self.args.iter().any(|arg| arg == "--disable-fail-fast")
    }
}
