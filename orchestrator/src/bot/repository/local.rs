//! The user's own checkout, standing in for a repository on GitHub.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::interface::Repository;
use crate::bot::github::ApiError;
use crate::bot::rules::comments::Comment;
use crate::bot::rules::event_time::EventTime;
use crate::bot::rules::merge_group::MergeGroup;
use crate::bot::rules::message::{CommitStatus, Message};
use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::scope::Comparison;
use crate::bot::rules::task::Task;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::project::changes::Changes;
use crate::project::config::{Bot, Gate, Role};
use crate::project::disk::git;

/// The repository of `ci-run bot comment`. The checkout is both the base and the head.
///
/// Every permission is granted. That is safe because users run their own code here, with no token,
/// and nothing is sent to GitHub.
pub struct LocalCheckout<'r> {
    pub project: Project,
    pub changes: Option<Changes>,
    pub merge_base: Option<String>,
    /// Receives each reply and status in place of GitHub.
    pub on_message: &'r (dyn Fn(&Message) + Sync),
}

impl Repository for LocalCheckout<'_> {
    fn role(&self, _login: &str) -> Result<Role> {
        Ok(Role::Admin)
    }

    fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let commit = git::checkout(&self.project.root)
            .map_or("uncommitted".to_owned(), |checkout| checkout.commit);
        Ok(PullRequest {
            number,
            commit,
            is_open: true,
            ..PullRequest::default()
        })
    }

    fn merge_group_as_pull_request(&self, _group: &MergeGroup) -> Result<PullRequest> {
        Err(Error::input("a checkout has no merge queue"))
    }

    /// All gates are open, since nobody can apply a label here. There is no wrapper, since there is
    /// no secret to protect.
    fn default_branch_policy(&self, _pull: &PullRequest) -> Result<Bot> {
        Ok(Bot {
            skip: Gate::default(),
            multi_gpu: Gate::default(),
            post_merge: Gate::default(),
            high_priority: Gate::default(),
            wrapper: Vec::new(),
            ..self.project.config.bot.clone()
        })
    }

    fn is_protected(&self, _branch: &str) -> Result<bool> {
        Ok(true)
    }

    fn compare(&self, _pull: &PullRequest, _base_branch: &str) -> Result<Comparison> {
        Ok(Comparison {
            base: self.project.config.clone(),
            head: self.project.config.clone(),
            changes: self.changes.clone(),
            merge_base: self.merge_base.clone(),
        })
    }

    fn was_pushed_before(&self, _pull: &PullRequest, _time: &str) -> Result<bool> {
        Ok(true)
    }

    fn last_label_event(&self, _pull: &PullRequest, _label: &str) -> Result<Option<EventTime>> {
        Ok(None)
    }

    fn comments(&self, _pr: u64) -> Result<Vec<Comment>> {
        Ok(Vec::new())
    }

    fn comments_since(&self, _time: Timestamp) -> Result<Vec<Comment>> {
        Ok(Vec::new())
    }

    fn newest_comment(&self) -> Result<Option<Comment>> {
        Ok(None)
    }

    fn merge_groups(&self) -> Result<Vec<MergeGroup>> {
        Ok(Vec::new())
    }

    fn is_made_by_merge_queue(&self, _group: &MergeGroup) -> Result<bool> {
        Ok(false)
    }

    fn check_out(
        &self,
        _commit: &str,
        _base: Option<&str>,
        _destination: &Path,
    ) -> Result<PathBuf> {
        Ok(self.project.root.clone())
    }

    fn post_reply(&self, task: &Task, body: &str) -> Result<u64, ApiError> {
        (self.on_message)(&Message::Reply {
            task_id: task.id,
            body: body.to_owned(),
        });
        Ok(task.id as u64)
    }

    fn set_status(&self, status: &CommitStatus) -> Result<(), ApiError> {
        (self.on_message)(&Message::Status(status.clone()));
        Ok(())
    }
}
