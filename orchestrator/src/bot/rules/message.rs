//! The replies and commit statuses that the bot sends. The outbox stores them as JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something to post on GitHub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Message {
    /// The new Markdown of a task's reply. Each task has one reply, which is edited in place.
    Reply {
        #[serde(rename = "task")]
        task_id: i64,
        body: String,
    },
    Status(CommitStatus),
}

/// A commit status, in the terms of GitHub's API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitStatus {
    pub commit: String,
    /// The name of the status, by which branch protection requires it.
    pub context: String,
    pub state: StatusState,
    pub description: String,
}

/// The states that GitHub allows for a commit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatusState {
    Pending,
    Success,
    Failure,
    Error,
}

impl Message {
    /// Names the reply or status that this message sets. In the outbox, a message replaces an
    /// unsent one with the same target.
    pub fn target(&self) -> String {
        match self {
            Self::Reply { task_id, .. } => format!("reply {task_id}"),
            Self::Status(status) => format!("status {} {}", status.commit, status.context),
        }
    }
}

impl fmt::Display for StatusState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Pending => "pending",
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Error => "error",
        })
    }
}
