//! Who may do what. Each refusal is a sentence of Markdown for the commenter.

use super::command::Pin;
use super::scope::Scope;
use super::task::Request;
use crate::project::config::{Bot, Gate, Role};
use crate::results::report::markdown::{block, code};

/// What GitHub says of a pull request.
#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub number: u64,
    pub commit: String,
    pub branch: String,
    /// Where the head can be fetched from the repository.
    pub reference: String,
    pub base_branch: String,
    pub default_branch: String,
    pub clone_url: String,
    pub from_fork: bool,
    pub is_open: bool,
    pub labels: Vec<String>,
}

/// Fewer digits are too easily matched by chance. A fork's author could forge any abbreviation.
const SHORTEST_COMMIT: usize = 7;

/// Whether the comment approves the present head. `was_there` says that it was pushed before the comment.
pub fn approves(request: &Request, pin: &Pin, pull: &Pull, was_there: bool) -> Result<(), String> {
    let least = if pull.from_fork {
        pull.commit.len()
    } else {
        SHORTEST_COMMIT
    };
    let why = match &pin.commit {
        _ if !pull.is_open => return Err("This pull request is closed.".into()),
        Some(given) if !pull.commit.starts_with(&given.to_lowercase()) => {
            return Err(format!(
                "The latest commit is {}, not {}.",
                code(&pull.commit),
                code(given)
            ));
        }
        Some(given) if given.len() >= least => return Ok(()),
        Some(_) => return Err(format!("Give `--commit` in full: {}.", code(&pull.commit))),
        None if pull.from_fork => {
            "This pull request comes from a fork, so the command must name its commit."
        }
        None if was_there => return Ok(()),
        None => "The latest commit may have been pushed after this comment.",
    };
    Err(format!(
        "{why} Read it, and then comment:\n\n{}",
        block(&format!("{} --commit {}", request.line, pull.commit))
    ))
}

pub fn may_run_code(policy: &Bot, pull: &Pull) -> Result<(), String> {
    match pull.from_fork && policy.wrapper.is_empty() {
        true => {
            Err("A fork's code would run as the bot's own user. That is refused until `bot.wrapper` is set.".into())
        }
        false => Ok(()),
    }
}

/// The gates that a run must pass, each with what it is for.
pub fn gates<'p>(policy: &'p Bot, scope: &Scope, high_priority: bool) -> Vec<(&'p Gate, String)> {
    let multi = scope.multi_gpu.iter().map(|stage| {
        (
            &policy.multi_gpu,
            format!("The multi-GPU stage {}", code(stage)),
        )
    });
    let post = scope.post_merge.iter().map(|stage| {
        (
            &policy.post_merge,
            format!("The post-merge stage {}", code(stage)),
        )
    });
    multi
        .chain(post)
        .chain(high_priority.then(|| (&policy.high_priority, "`--high-priority`".into())))
        .collect()
}

/// How a gate stands for someone.
#[derive(Debug, PartialEq)]
pub enum Passage<'g> {
    Open,
    /// If this label has not approved another commit.
    ByLabel(&'g str),
    Shut,
}

pub fn passage<'g>(gate: &'g Gate, role: Role, pull: &Pull) -> Passage<'g> {
    match (gate.role, &gate.label) {
        (None, None) => Passage::Open,
        (Some(least), _) if role >= least => Passage::Open,
        (_, Some(label))
            if pull
                .labels
                .iter()
                .any(|has| has.eq_ignore_ascii_case(label)) =>
        {
            Passage::ByLabel(label)
        }
        _ => Passage::Shut,
    }
}

pub fn shut(gate: &Gate, what: &str) -> String {
    let role = gate.role.map(|role| format!("the role {role}"));
    let label = gate
        .label
        .as_ref()
        .map(|label| format!("the label {}, applied anew for each commit", code(label)));
    format!(
        "{what} needs {}.",
        Vec::from_iter(role.into_iter().chain(label)).join(", or ")
    )
}
