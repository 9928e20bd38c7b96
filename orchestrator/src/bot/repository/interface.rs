//! Everything that the bot asks of a repository, or sends to it.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::bot::github::ApiError;
use crate::bot::rules::comments::Comment;
use crate::bot::rules::event_time::EventTime;
use crate::bot::rules::merge_group::MergeGroup;
use crate::bot::rules::message::CommitStatus;
use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::scope::Comparison;
use crate::bot::rules::task::Task;
use crate::error::Result;
use crate::project::config::{Bot, Role};

/// A repository with its code, pull requests, comments and users.
pub trait Repository: Sync {
    /// Returns the role that a user has in the repository now.
    fn role(&self, login: &str) -> Result<Role>;

    fn pull_request(&self, number: u64) -> Result<PullRequest>;

    /// Describes a merge group as a pull request, so that it can be fetched and compared like one.
    fn merge_group_as_pull_request(&self, group: &MergeGroup) -> Result<PullRequest>;

    /// Returns the `bot:` section of the project file on the default branch.
    fn default_branch_policy(&self, pull: &PullRequest) -> Result<Bot>;

    /// Whether branch protection limits who can push to this branch.
    fn is_protected(&self, branch: &str) -> Result<bool>;

    /// Compares the pull request's head with a branch, without running any code of either.
    fn compare(&self, pull: &PullRequest, base_branch: &str) -> Result<Comparison>;

    /// Whether there is proof that the head commit was pushed before this RFC 3339 time.
    fn was_pushed_before(&self, pull: &PullRequest, time: &str) -> Result<bool>;

    /// Returns the event that last applied this label to the pull request.
    fn last_label_event(&self, pull: &PullRequest, label: &str) -> Result<Option<EventTime>>;

    fn comments(&self, pr: u64) -> Result<Vec<Comment>>;

    /// Lists the comments in the whole repository that were written or edited since this time.
    fn comments_since(&self, time: Timestamp) -> Result<Vec<Comment>>;

    /// Returns the newest comment in the whole repository.
    fn newest_comment(&self) -> Result<Option<Comment>>;

    /// Lists the branches that are named like merge groups, whoever has pushed them.
    fn merge_groups(&self) -> Result<Vec<MergeGroup>>;

    /// Whether there is proof that the merge queue pushed this group's commit.
    fn is_made_by_merge_queue(&self, group: &MergeGroup) -> Result<bool>;

    /// Checks `commit` out into `destination`, and returns the project's root. Call `compare`
    /// first, which fetches the commit. A local repository returns the user's own checkout instead.
    /// The checkout gets no history, except for the files of `base`.
    fn check_out(&self, commit: &str, base: Option<&str>, destination: &Path) -> Result<PathBuf>;

    /// Creates or edits the task's reply, and returns the reply's id.
    fn post_reply(&self, task: &Task, body: &str) -> Result<u64, ApiError>;

    fn set_status(&self, status: &CommitStatus) -> Result<(), ApiError>;
}
