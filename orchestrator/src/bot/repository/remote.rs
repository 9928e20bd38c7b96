//! A repository on GitHub. Its code is read from a local mirror, and all else through the API.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::interface::Repository;
use super::mirror::Mirror;
use crate::bot::github::{ApiError, GitHub};
use crate::bot::rules::comments::Comment;
use crate::bot::rules::event_time::EventTime;
use crate::bot::rules::merge_group::MergeGroup;
use crate::bot::rules::message::CommitStatus;
use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::scope::Comparison;
use crate::bot::rules::task::Task;
use crate::error::Result;
use crate::project::config::{Bot, Role};

/// The repository of `ci-run bot serve` and `ci-run bot event`.
pub struct GitHubRepository {
    github: GitHub,
    mirror: Mirror,
}

impl GitHubRepository {
    pub fn new(github: GitHub, mirror_folder: PathBuf) -> Self {
        Self {
            github,
            mirror: Mirror::new(mirror_folder),
        }
    }

    fn fetch(&self, pull: &PullRequest, references: &[&str]) -> Result<()> {
        let credentials = self.github.git_credentials()?;
        self.mirror.fetch(&pull.clone_url, references, &credentials)
    }
}

impl Repository for GitHubRepository {
    fn role(&self, login: &str) -> Result<Role> {
        Ok(self.github.role(login)?)
    }

    fn pull_request(&self, number: u64) -> Result<PullRequest> {
        Ok(self.github.pull_request(number)?)
    }

    fn merge_group_as_pull_request(&self, group: &MergeGroup) -> Result<PullRequest> {
        Ok(self.github.merge_group_as_pull_request(group)?)
    }

    fn default_branch_policy(&self, pull: &PullRequest) -> Result<Bot> {
        let reference = branch_reference(&pull.default_branch);
        self.fetch(pull, &[&reference])?;
        Ok(self.mirror.project_file(&reference)?.bot)
    }

    fn is_protected(&self, branch: &str) -> Result<bool> {
        Ok(self.github.is_protected(branch)?)
    }

    fn compare(&self, pull: &PullRequest, base_branch: &str) -> Result<Comparison> {
        let base = branch_reference(base_branch);
        self.fetch(pull, &[&base, &pull.reference])?;
        // The head is read by its hash, since a push may have moved its reference in the meantime.
        let head = self.mirror.project_file(&pull.commit)?;
        Ok(Comparison {
            changes: Some(self.mirror.changes(&base, &pull.commit, &head)?),
            merge_base: self.mirror.merge_base(&base, &pull.commit).ok(),
            base: self.mirror.project_file(&base)?,
            head,
        })
    }

    fn was_pushed_before(&self, pull: &PullRequest, time: &str) -> Result<bool> {
        Ok(self.github.was_pushed_before(pull, time)?)
    }

    fn last_label_event(&self, pull: &PullRequest, label: &str) -> Result<Option<EventTime>> {
        Ok(self.github.last_label_event(pull.number, label)?)
    }

    fn comments(&self, pr: u64) -> Result<Vec<Comment>> {
        Ok(self.github.comments(pr)?)
    }

    fn comments_since(&self, time: Timestamp) -> Result<Vec<Comment>> {
        Ok(self.github.comments_since(time)?)
    }

    fn newest_comment(&self) -> Result<Option<Comment>> {
        Ok(self.github.newest_comment()?)
    }

    fn merge_groups(&self) -> Result<Vec<MergeGroup>> {
        Ok(self.github.merge_groups()?)
    }

    fn is_made_by_merge_queue(&self, group: &MergeGroup) -> Result<bool> {
        Ok(self.github.is_made_by_merge_queue(group)?)
    }

    fn check_out(&self, commit: &str, base: Option<&str>, destination: &Path) -> Result<PathBuf> {
        self.mirror.check_out(commit, base, destination)?;
        Ok(destination.to_owned())
    }

    fn post_reply(&self, task: &Task, body: &str) -> Result<u64, ApiError> {
        self.github.post_reply(task, body)
    }

    fn set_status(&self, status: &CommitStatus) -> Result<(), ApiError> {
        self.github.set_status(status)
    }
}

/// Returns a branch's full reference, so that git cannot take a tag of the same name for it.
fn branch_reference(branch: &str) -> String {
    format!("refs/heads/{branch}")
}
