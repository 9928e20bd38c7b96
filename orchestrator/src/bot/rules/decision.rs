//! What the bot can decide to do about a request.

use super::message::Message;
use super::task::{Action, ApprovedRun};

/// The result of checking a request. Texts are Markdown for the reply, unless noted otherwise.
pub enum Decision {
    /// The command needs only a reply, as `help` does.
    Answer(String),
    Refuse(String),
    /// The command is allowed, but builds on an earlier run that this machine's queue lacks.
    NeedsEarlierRun(String),
    /// The author may not use the bot at all.
    Unauthorized(String),
    Kill,
    /// The commit passes without a test, through this reply and these statuses.
    PassUntested(Vec<Message>),
    /// A merge group cannot be tested.
    FailMergeGroup {
        commit: String,
        required_status: String,
        /// The reason is plain text.
        reason: String,
    },
    Run(ApprovedRun),
}

impl Decision {
    /// Returns `None` for a decision that leaves the pull request's runs alone.
    pub fn action(&self) -> Option<Action> {
        match self {
            Self::Kill => Some(Action::Kill),
            Self::PassUntested(_) => Some(Action::PassUntested),
            Self::Run(_) => Some(Action::Run),
            Self::Answer(_)
            | Self::Refuse(_)
            | Self::NeedsEarlierRun(_)
            | Self::Unauthorized(_)
            | Self::FailMergeGroup { .. } => None,
        }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Refuse(_)
                | Self::NeedsEarlierRun(_)
                | Self::Unauthorized(_)
                | Self::FailMergeGroup { .. }
        )
    }

    /// Whether the command needs a GitHub Actions job on the GPU runner. That includes a command
    /// that builds on an earlier run, since only the GPU runner's queue can have that run.
    pub fn needs_gpu_runner(&self) -> bool {
        self.action().is_some() || matches!(self, Self::NeedsEarlierRun(_))
    }
}
