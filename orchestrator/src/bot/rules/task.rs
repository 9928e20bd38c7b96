//! A command and what came of it, as the queue stores it. Add fields with defaults, change none.

use serde::{Deserialize, Serialize};

use super::merge_group::MergeGroup;
use super::order::Order;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The same for each delivery of one comment.
    pub key: String,
    pub pr: u64,
    pub author: String,
    pub line: String,
    /// RFC 3339, by GitHub's clock.
    pub at: String,
    /// Set where the merge queue asks. There is then no author, line or time.
    #[serde(default)]
    pub merge_group: Option<MergeGroup>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    #[serde(skip)]
    pub id: i64,
    pub request: Request,
    pub state: State,
    /// The process that is at work on it.
    pub owner: String,
    /// Hidden in the reply, to find that again after a crash. Nobody can guess it before.
    pub mark: String,
    pub reply_id: Option<u64>,
    /// Its author may not use the bot.
    pub from_stranger: bool,
    pub run: Option<Run>,
    /// Read it with [`Task::effect`].
    #[serde(default)]
    pub effect: Option<Effect>,
}

/// What a command has done besides answering. Each of these stops the runs that were asked for before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Run,
    Kill,
    Pass,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    New,
    Queued,
    Running,
    Done,
}

/// All that was approved. Nothing about it is looked up again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub commit: String,
    pub stages: Vec<String>,
    pub left_out: Vec<String>,
    pub partial: bool,
    pub from_fork: bool,
    pub high_priority: bool,
    /// For `ci-run pipeline`.
    pub args: Vec<String>,
    /// The task whose red tests are all that it runs.
    pub failed_of: Option<i64>,
    pub wrapper: Vec<String>,
    /// The name of the required status.
    pub status: String,
    /// Ends the names of its folder and log. It is random, so nothing of those names was made by anybody else.
    #[serde(default)]
    pub name_suffix: String,
    pub starts: u32,
    pub result: Option<Conclusion>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub ending: Ending,
    /// It ran every required stage of a clean commit on real GPUs.
    pub whole: bool,
    pub red_stages: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Success,
    Failure,
    MachineFault,
    #[default]
    Aborted,
}

/// What is to be told to GitHub. A later one for the same place replaces an earlier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Message {
    Reply { task: i64, body: String },
    Status(Status),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub commit: String,
    pub context: String,
    /// `pending`, `success`, `failure` or `error`.
    pub state: String,
    pub description: String,
}

impl Request {
    /// For a merge group whose branch names no pull request. It gets statuses, but no reply.
    pub const NO_PR: u64 = 0;

    /// None unless it is a comment on GitHub.
    pub fn comment_id(&self) -> Option<u64> {
        self.key.parse().ok()
    }

    pub fn order(&self) -> Order {
        match &self.merge_group {
            Some(group) => Order {
                microsecond: 0,
                id: group.is_dropped.into(),
            },
            None => Order::new(&self.at, self.comment_id().unwrap_or(0)),
        }
    }

    /// A pull request and each of its merge groups have separate histories.
    pub fn has_same_subject(&self, other: &Self) -> bool {
        let group_commit = |request: &Self| {
            request
                .merge_group
                .as_ref()
                .map(|group| group.commit.clone())
        };
        self.pr == other.pr && group_commit(self) == group_commit(other)
    }
}

impl Task {
    pub fn effect(&self) -> Option<Effect> {
        self.run.as_ref().map(|_| Effect::Run).or(self.effect)
    }

    pub fn is_of_merge_queue(&self) -> bool {
        self.request.merge_group.is_some()
    }

    /// The name of its run's folder.
    pub fn run_name(&self) -> String {
        format!(
            "run-{}{}",
            self.id,
            self.run.as_ref().map_or("", |run| &run.name_suffix)
        )
    }

    pub fn is_live_run(&self) -> bool {
        matches!(self.state, State::Queued | State::Running)
    }

    pub fn conclusion(&self) -> Option<(&Run, &Conclusion)> {
        self.run
            .as_ref()
            .and_then(|run| Some((run, run.result.as_ref()?)))
    }
}

impl Message {
    pub fn place(&self) -> String {
        match self {
            Self::Reply { task, .. } => format!("reply {task}"),
            Self::Status(status) => format!("status {} {}", status.commit, status.context),
        }
    }
}
