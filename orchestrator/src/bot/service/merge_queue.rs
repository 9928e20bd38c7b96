//! Decides what to run for a merge group, whose commit needs the required status as a pull request's does.

use super::Service;
use super::intake::{Decision, new_run};
use crate::bot::rules::command;
use crate::bot::rules::merge_group::MergeGroup;
use crate::bot::rules::policy::Pull;
use crate::bot::rules::scope::{Change, scope};
use crate::bot::rules::task::Run;
use crate::error::{Error, Result};
use crate::project::config::Bot;

impl Service<'_> {
    pub fn decide_on_group(&self, group: &MergeGroup) -> Decision {
        if group.is_dropped {
            return Decision::Kill;
        }
        // With no status, the group would block the merge queue until its timeout.
        let fail = |policy: &Bot, error: Error| Decision::Fail {
            commit: group.commit.clone(),
            status: policy.status.clone(),
            why: error.message(),
        };
        match self
            .forge
            .group_as_pull(group)
            .and_then(|pull| Ok((self.policy_for(&pull)?, pull)))
        {
            Ok((policy, pull)) => self
                .group_run(&policy, &pull)
                .map_or_else(|error| fail(&policy, error), Decision::Run),
            Err(error) => fail(&self.policy.clone().unwrap_or_default(), error),
        }
    }

    /// Each pull request has passed the gates on its way in. One that removes a stage was skipped by somebody who may,
    /// so the group's own project file says what is required.
    fn group_run(&self, policy: &Bot, pull: &Pull) -> Result<Run> {
        let branches = self.forge.compare(pull, &pull.base_branch)?;
        let change = Change {
            base: &branches.head,
            head: &branches.head,
            paths: &branches.changed,
        };
        Ok(new_run(
            policy,
            pull,
            scope(&change, &command::Run::default(), &[])?,
        ))
    }
}
