//! Decides what to run for a merge group, whose commit needs the required status as a pull
//! request's does.
//!
//! No role, label or gate is checked here. Each pull request in a group has passed the gates on its
//! way into the merge queue, and adding it to the queue approves its code, even a fork's. Callers
//! must therefore accept only groups that GitHub has made.

use super::context::Service;
use super::new_run::new_run;
use crate::bot::rules::command::RunArgs;
use crate::bot::rules::decision::Decision;
use crate::bot::rules::merge_group::MergeGroup;
use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::scope::scope;
use crate::bot::rules::task::ApprovedRun;
use crate::error::{Error, Result};
use crate::project::config::Bot;

pub fn decide_on_merge_group(service: &Service, group: &MergeGroup) -> Decision {
    if group.is_dropped {
        return Decision::Kill;
    }
    let (pull, policy) = match look_up(service, group) {
        Ok(found) => found,
        Err(error) => {
            // The default branch's policy is unknown, so this is a guess at the status's name.
            let policy = service.policy_override.clone().unwrap_or_default();
            return fail(group, &policy, &error);
        }
    };
    match run_of_required_stages(service, &pull, &policy) {
        Ok(run) => Decision::Run(run),
        Err(error) => fail(group, &policy, &error),
    }
}

fn look_up(service: &Service, group: &MergeGroup) -> Result<(PullRequest, Bot)> {
    let pull = service.repository.merge_group_as_pull_request(group)?;
    let policy = service.policy_for(&pull)?;
    Ok((pull, policy))
}

fn run_of_required_stages(
    service: &Service,
    pull: &PullRequest,
    policy: &Bot,
) -> Result<ApprovedRun> {
    let mut comparison = service.repository.compare(pull, &pull.base_branch)?;
    // The group's own project file decides what is required. A pull request that removes a required
    // stage can only have entered the queue through a `skip` by somebody who is allowed to.
    comparison.base = comparison.head.clone();
    let scope = scope(&comparison, &RunArgs::default(), &[])?;
    Ok(new_run(policy, pull, scope))
}

/// A group that cannot run still gets a status. Otherwise it would block the merge queue until its
/// timeout.
fn fail(group: &MergeGroup, policy: &Bot, error: &Error) -> Decision {
    Decision::FailMergeGroup {
        commit: group.commit.clone(),
        required_status: policy.status.clone(),
        reason: error.message(),
    }
}
