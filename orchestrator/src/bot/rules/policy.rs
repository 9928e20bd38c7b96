//! The checks that decide who may do what. Each refusal is Markdown for the commenter.

use super::command::ApprovedCommit;
use super::pull_request::PullRequest;
use super::request::Request;
use super::scope::Scope;
use crate::pipeline::rules::flags::Flags;
use crate::project::config::{Bot, Gate, Role};
use crate::results::report::markdown::{code_block, code_span};

/// A shorter prefix of a hash could match another commit by accident.
const MIN_COMMIT_DIGITS: usize = 7;

/// What is known about when the head commit was pushed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PushTime {
    /// GitHub's activity log shows that the push came before the comment.
    BeforeComment,
    /// The push may have come after the comment.
    Unproven,
}

/// Checks that the command approves the pull request's present head commit.
///
/// The risk is a race: the author pushes new code between a maintainer's review and the bot's look
/// at the pull request, and that code runs or passes with the maintainer's approval.
pub fn check_commit_is_approved(
    request: &Request,
    approved: &ApprovedCommit,
    pull: &PullRequest,
    push_time: PushTime,
) -> Result<(), String> {
    if !pull.is_open {
        return Err("This pull request is closed.".into());
    }
    if let Some(named_commit) = &approved.commit {
        return check_named_commit(named_commit, pull);
    }
    // The repository's activity log has no record of the pushes to a fork.
    if pull.from_fork {
        let reason = "This pull request comes from a fork, so the command must name its commit.";
        return Err(ask_to_name_commit(reason, request, pull));
    }
    if push_time == PushTime::Unproven {
        let reason = "The latest commit may have been pushed after this comment.";
        return Err(ask_to_name_commit(reason, request, pull));
    }
    Ok(())
}

fn check_named_commit(named_commit: &str, pull: &PullRequest) -> Result<(), String> {
    if !pull.commit.starts_with(&named_commit.to_lowercase()) {
        return Err(format!(
            "The latest commit is {}, not {}.",
            code_span(&pull.commit),
            code_span(named_commit)
        ));
    }
    // A fork's author could craft a second commit whose hash has the same prefix.
    let min_digits = if pull.from_fork {
        pull.commit.len()
    } else {
        MIN_COMMIT_DIGITS
    };
    if named_commit.len() < min_digits {
        return Err(format!(
            "Give `--commit` in full: {}.",
            code_span(&pull.commit)
        ));
    }
    Ok(())
}

/// Returns a refusal that includes the command to paste.
fn ask_to_name_commit(reason: &str, request: &Request, pull: &PullRequest) -> String {
    let command = format!("{} --commit {}", request.line, pull.commit);
    format!(
        "{reason} Read it, and then comment:\n\n{}",
        code_block(&command)
    )
}

/// Refuses to run a fork's code without a wrapper. As the bot's own user, that code could read the
/// App's key and change the queue.
pub fn check_fork_is_isolated(policy: &Bot, pull: &PullRequest) -> Result<(), String> {
    if pull.from_fork && policy.wrapper.is_empty() {
        let refusal = "A fork's code would run as the bot's own user. \
                       That is refused until `bot.wrapper` is set.";
        return Err(refusal.into());
    }
    Ok(())
}

/// A gate of the policy that a command must pass.
pub struct RequiredGate<'p> {
    pub gate: &'p Gate,
    /// What needs the permission, as Markdown that starts the refusal.
    pub subject: String,
}

/// Returns the gates that keep a run from taking scarce GPUs, or jumping the queue, without
/// permission. The stage gates follow the stages that are really selected, so no choice of flags
/// avoids them.
pub fn gates_for_run<'p>(policy: &'p Bot, scope: &Scope, flags: &Flags) -> Vec<RequiredGate<'p>> {
    let mut gates = Vec::new();
    if let Some(stage) = &scope.multi_gpu_stage {
        gates.push(RequiredGate {
            gate: &policy.multi_gpu,
            subject: format!("The multi-GPU stage {}", code_span(stage)),
        });
    }
    if let Some(stage) = &scope.post_merge_stage {
        gates.push(RequiredGate {
            gate: &policy.post_merge,
            subject: format!("The post-merge stage {}", code_span(stage)),
        });
    }
    if flags.high_priority {
        gates.push(RequiredGate {
            gate: &policy.high_priority,
            subject: "`--high-priority`".to_owned(),
        });
    }
    gates
}

/// Returns the gate for `skip` and `reuse-pipeline`, which let untested code merge.
pub fn gate_for_untested_pass(policy: &Bot) -> RequiredGate<'_> {
    RequiredGate {
        gate: &policy.skip,
        subject: "Passing a commit untested".to_owned(),
    }
}

/// Whether a gate lets a commenter through.
#[derive(Debug, PartialEq)]
pub enum Access<'p> {
    Granted,
    /// The pull request has this label, which grants access unless it has already approved another
    /// commit. The caller must check that.
    DependsOnLabel(&'p str),
    Denied,
}

impl<'p> RequiredGate<'p> {
    pub fn access(&self, role: Role, pull: &PullRequest) -> Access<'p> {
        let gate = self.gate;
        if gate.role.is_none() && gate.label.is_none() {
            return Access::Granted;
        }
        if gate.role.is_some_and(|min_role| role >= min_role) {
            return Access::Granted;
        }
        if let Some(label) = &gate.label
            && has_label(pull, label)
        {
            return Access::DependsOnLabel(label);
        }
        Access::Denied
    }

    /// Returns the refusal, which says what would open the gate.
    pub fn refusal(&self) -> String {
        let mut alternatives = Vec::new();
        if let Some(role) = self.gate.role {
            alternatives.push(format!("the role {role}"));
        }
        if let Some(label) = &self.gate.label {
            let label = code_span(label);
            alternatives.push(format!("the label {label}, applied anew for each commit"));
        }
        format!("{} needs {}.", self.subject, alternatives.join(", or "))
    }
}

fn has_label(pull: &PullRequest, label: &str) -> bool {
    pull.labels
        .iter()
        .any(|applied| applied.eq_ignore_ascii_case(label))
}
