//! Builds the record of a run that has been approved, for a command or for a merge group.

use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::scope::Scope;
use crate::bot::rules::task::ApprovedRun;
use crate::host::random;
use crate::project::config::Bot;

const SUFFIX_CHARS: usize = 8;

/// Fixes the commit, the stages and the policy's settings as they are at the time of the approval.
pub fn new_run(policy: &Bot, pull: &PullRequest, scope: Scope) -> ApprovedRun {
    let args = [scope.args, policy.args.clone()].concat();
    let wants_triage = args.iter().any(|argument| argument == "--triage");
    ApprovedRun {
        commit: pull.commit.clone(),
        stages: scope.stages,
        left_out: scope.left_out,
        not_needed: scope.not_needed,
        partial: scope.partial,
        from_fork: pull.from_fork,
        args,
        triage_base: scope.merge_base.filter(|_| wants_triage),
        wrapper: policy.wrapper.clone(),
        required_status: policy.status.clone(),
        name_suffix: format!("-{}", &random::token()[..SUFFIX_CHARS]),
        ..ApprovedRun::default()
    }
}
