//! What every step of the service works with: the repository, the queue and the policy.

use std::collections::HashMap;

use super::owner::Owner;
use super::queue::Queue;
use crate::bot::repository::Repository;
use crate::bot::rules::comments::{Comment, User};
use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::reply_format::PostedReply;
use crate::bot::state_folder::StateFolder;
use crate::error::{OrMachineFault, Result};
use crate::project::config::{Bot, Role};

/// One process of the bot. Several processes may share a state folder, and so a queue.
pub struct Service<'r> {
    /// This process, as the owner of the tasks that it works on.
    pub(super) owner: Owner,
    pub(super) repository: Box<dyn Repository + 'r>,
    pub(super) queue: Queue,
    /// The policy from `--config`, which replaces the default branch's.
    pub(super) policy_override: Option<Bot>,
    pub(super) folder: StateFolder,
}

impl<'r> Service<'r> {
    pub fn open(
        repository: Box<dyn Repository + 'r>,
        folder: &StateFolder,
        policy_override: Option<Bot>,
    ) -> Result<Self> {
        let opening = || format!("open {}", folder.0.display());
        let folder = folder.create().or_machine_fault(opening)?;
        let owner = Owner::register(&folder).or_machine_fault(opening)?;
        let queue = Queue::open(&folder.queue())?;
        Ok(Self {
            owner,
            repository,
            queue,
            policy_override,
            folder,
        })
    }

    /// Returns the policy that applies to a pull request.
    ///
    /// The policy never comes from the pull request's head or base branch. Anybody who can push a
    /// branch can choose both, and could then grant themselves any permission.
    pub(super) fn policy_for(&self, pull: &PullRequest) -> Result<Bot> {
        match &self.policy_override {
            Some(policy) => Ok(policy.clone()),
            None => self.repository.default_branch_policy(pull),
        }
    }

    /// Returns the bot's replies among these comments, from any machine.
    ///
    /// Imitations are left out. With one, a stranger could make a command look answered, use up a
    /// label, or invent a run.
    pub(super) fn trusted_replies(&self, comments: &[Comment]) -> Result<Vec<PostedReply>> {
        let mut trust_by_login = HashMap::new();
        let mut replies = Vec::new();
        for comment in comments {
            let Some(author) = comment.author() else {
                continue;
            };
            let Some(reply) = comment.as_reply() else {
                continue;
            };
            if !trust_by_login.contains_key(&author.login) {
                trust_by_login.insert(&author.login, self.could_be_the_bot(author)?);
            }
            if trust_by_login[&author.login] {
                replies.push(reply);
            }
        }
        Ok(replies)
    }

    /// The bot posts as an App, or as a user who has the write access that setting statuses needs.
    fn could_be_the_bot(&self, author: &User) -> Result<bool> {
        Ok(author.is_bot() || self.repository.role(&author.login)? >= Role::Write)
    }
}
