//! Decides on a command: looks up the facts that the rules need, and applies the checks in order.

use super::context::Service;
use super::merge_queue::decide_on_merge_group;
use super::new_run::new_run;
use crate::bot::rules::command::{self, ApprovedCommit, Command, RunArgs};
use crate::bot::rules::decision::Decision;
use crate::bot::rules::earlier_runs::{EarlierRuns, ReuseRefusal, first_commit_after};
use crate::bot::rules::policy::{self, Access, PushTime, RequiredGate};
use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::reply::{self, UntestedPass};
use crate::bot::rules::reply_format::PostedReply;
use crate::bot::rules::scope::{Scope, scope};
use crate::bot::rules::task::{ApprovedRun, Task};
use crate::error::{Error, Result};
use crate::project::config::{Bot, Role};
use crate::results::report::markdown::code_block;

/// Why a command goes no further.
enum Rejection {
    /// A check has failed. The text is Markdown for the commenter.
    Refused(String),
    /// A fact could not be looked up.
    Error(Error),
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Decides what to do about a task. This changes nothing, except that a label which opens a gate is
/// bound to the head commit.
///
/// Any error leads to a refusal, so that an outage never lets a command skip a check.
pub fn decide(service: &Service, task: &Task) -> Decision {
    if let Some(group) = &task.request.merge_group {
        return decide_on_merge_group(service, group);
    }
    match decide_on_command(service, task) {
        Ok(decision) => decision,
        Err(Rejection::Refused(refusal)) => Decision::Refuse(refusal),
        Err(Rejection::Error(error)) => {
            let introduction = match error {
                Error::Input(_) => "This cannot run:",
                _ => "The bot is at fault. Please comment again.",
            };
            Decision::Refuse(format!(
                "{introduction}\n\n{}",
                code_block(&error.message())
            ))
        }
    }
}

fn decide_on_command(service: &Service, task: &Task) -> Result<Decision, Rejection> {
    let role = service.repository.role(&task.request.author)?;
    let pull = service.repository.pull_request(task.request.pr)?;
    let parsed = command::parse(&task.request.line);

    // A run must be stoppable even if the default branch cannot be fetched or parsed.
    if parsed == Ok(Command::Kill) && is_authorized_without_fetch(service, role) {
        return Ok(Decision::Kill);
    }

    // The role is checked before typos and `help` are answered, so that strangers cannot make the
    // bot post at will.
    let policy = service.policy_for(&pull)?;
    if role < policy.role {
        let refusal = format!("The bot's commands need the role {}.", policy.role);
        return Ok(Decision::Unauthorized(refusal));
    }

    let command = parsed.map_err(|cause| {
        let refusal = format!(
            "That is no command; see `/bot help`.\n\n{}",
            code_block(&cause)
        );
        Rejection::Refused(refusal)
    })?;
    let context = CommandContext {
        service,
        task,
        role,
        pull,
        policy,
    };
    match command {
        Command::Help => Ok(Decision::Answer(code_block(&command::help()))),
        Command::Kill => Ok(Decision::Kill),
        Command::Run(args) => context.decide_on_run(&args),
        Command::Skip { comment, approved } => {
            context.decide_on_skip(&approved, &comment.join(" "))
        }
        Command::ReusePipeline(approved) => context.decide_on_reuse(&approved),
    }
}

/// Whether the role is known to be enough without reading the default branch's policy. An admin
/// satisfies every possible policy.
fn is_authorized_without_fetch(service: &Service, role: Role) -> bool {
    match &service.policy_override {
        Some(policy) => role >= policy.role,
        None => role >= Role::Admin,
    }
}

/// The facts about a command whose author may use the bot.
struct CommandContext<'c> {
    service: &'c Service<'c>,
    task: &'c Task,
    /// The role of the command's author.
    role: Role,
    /// The pull request is looked up once, so that all checks and the run concern the same commit.
    pull: PullRequest,
    policy: Bot,
}

impl CommandContext<'_> {
    fn decide_on_run(&self, args: &RunArgs) -> Result<Decision, Rejection> {
        let flags = &args.flags;
        // `--debug` needs no approval, because it runs nothing: it returns below with an answer.
        if !flags.debug {
            policy::check_fork_is_isolated(&self.policy, &self.pull).map_err(Rejection::Refused)?;
            self.check_commit_is_approved(&args.approved)?;
        }

        let mut red_stages = Vec::new();
        let mut repeats_failures_of = None;
        if args.failed {
            match self.earlier_runs()?.last_finished() {
                Some(last_run) if !last_run.is_in_queue => {
                    let refusal = "`--failed` needs the last run, and another machine has that.";
                    return Ok(Decision::NeedsEarlierRun(refusal.into()));
                }
                Some(last_run) if !last_run.red_stages.is_empty() => {
                    red_stages.clone_from(&last_run.red_stages);
                    repeats_failures_of = Some(last_run.id);
                }
                _ => {
                    let refusal = "`--failed` needs a last run with red tests, and there is none.";
                    return Ok(Decision::NeedsEarlierRun(refusal.into()));
                }
            }
        }

        let scope = self.scope(args, &red_stages)?;
        if flags.debug {
            return Ok(Decision::Answer(debug_instructions(&scope)));
        }
        for gate in policy::gates_for_run(&self.policy, &scope, flags) {
            self.check_gate(&gate)?;
        }
        Ok(Decision::Run(ApprovedRun {
            high_priority: flags.high_priority,
            repeats_failures_of,
            ..new_run(&self.policy, &self.pull, scope)
        }))
    }

    fn decide_on_skip(
        &self,
        approved: &ApprovedCommit,
        reason: &str,
    ) -> Result<Decision, Rejection> {
        self.check_may_pass_untested(approved)?;
        Ok(self.pass_untested("skipped", reason, &self.earlier_runs()?))
    }

    fn decide_on_reuse(&self, approved: &ApprovedCommit) -> Result<Decision, Rejection> {
        self.check_may_pass_untested(approved)?;
        // A broken project file keeps runs from starting, and so leaves no failure in the history.
        // Check the file itself, or an old pass would let it merge.
        let scope = self.scope(&RunArgs::default(), &[])?;

        let earlier_runs = self.earlier_runs()?;
        Ok(match earlier_runs.check_reusable(&scope.stages) {
            Ok(reason) => self.pass_untested("accepted", &reason, &earlier_runs),
            Err(ReuseRefusal::NotPassed(refusal)) => Decision::Refuse(refusal),
            Err(ReuseRefusal::NotInQueue(refusal)) => Decision::NeedsEarlierRun(refusal),
        })
    }

    fn pass_untested(&self, verb: &str, reason: &str, earlier_runs: &EarlierRuns) -> Decision {
        let pass = UntestedPass {
            commit: &self.pull.commit,
            required_status: &self.policy.status,
            verb,
            reason,
            last_tested: &earlier_runs.describe_last_tested(),
        };
        Decision::PassUntested(reply::passed_untested(self.task, &pass))
    }

    fn scope(&self, args: &RunArgs, red_stages: &[String]) -> Result<Scope> {
        let base_branch = self.trusted_base_branch()?;
        let comparison = self.service.repository.compare(&self.pull, base_branch)?;
        Ok(scope(&comparison, args, red_stages)?)
    }

    /// Returns the branch that decides which stages are required, and which paths have changed.
    ///
    /// A status belongs to a commit, and counts in every pull request that has the commit. Somebody
    /// could earn it against a branch of their own that requires nothing, and then use it to merge
    /// into the default branch. The default branch therefore stands in for an unprotected base.
    fn trusted_base_branch(&self) -> Result<&str> {
        let base_branch = &self.pull.base_branch;
        let default_branch = &self.pull.default_branch;
        if base_branch == default_branch || self.service.repository.is_protected(base_branch)? {
            Ok(base_branch)
        } else {
            Ok(default_branch)
        }
    }

    fn check_may_pass_untested(&self, approved: &ApprovedCommit) -> Result<(), Rejection> {
        self.check_commit_is_approved(approved)?;
        self.check_gate(&policy::gate_for_untested_pass(&self.policy))
    }

    fn check_commit_is_approved(&self, approved: &ApprovedCommit) -> Result<(), Rejection> {
        let request = &self.task.request;
        let repository = &self.service.repository;
        // The time of the push matters only for a branch whose commit the command does not name.
        let needs_push_time = approved.commit.is_none() && !self.pull.from_fork;
        let push_time =
            if needs_push_time && repository.was_pushed_before(&self.pull, &request.written_at)? {
                PushTime::BeforeComment
            } else {
                PushTime::Unproven
            };
        policy::check_commit_is_approved(request, approved, &self.pull, push_time)
            .map_err(Rejection::Refused)
    }

    fn check_gate(&self, gate: &RequiredGate) -> Result<(), Rejection> {
        let is_granted = match gate.access(self.role, &self.pull) {
            Access::Granted => true,
            Access::DependsOnLabel(label) => self.claim_label(label)?,
            Access::Denied => false,
        };
        if !is_granted {
            return Err(Rejection::Refused(gate.refusal()));
        }
        Ok(())
    }

    /// Binds the label to the head commit, and returns false if it has approved another commit.
    ///
    /// A label stays on a pull request across pushes. Without this check, one approval would cover
    /// all the code that is pushed later.
    fn claim_label(&self, label: &str) -> Result<bool> {
        let repository = &self.service.repository;
        let Some(label_event) = repository.last_label_event(&self.pull, label)? else {
            return Ok(false);
        };
        // Only the replies show whether another machine has used the label.
        let replies = self.replies()?;
        if let Some(first_commit) = first_commit_after(label_event, &replies)
            && first_commit != self.pull.commit
        {
            return Ok(false);
        }
        self.service
            .queue
            .transaction(|queue| queue.claim_label(label_event.id, &self.pull.commit))
    }

    fn earlier_runs(&self) -> Result<EarlierRuns> {
        let history = self
            .service
            .queue
            .transaction(|queue| queue.history(&self.task.request))?;
        Ok(EarlierRuns::new(&history, &self.replies()?))
    }

    fn replies(&self) -> Result<Vec<PostedReply>> {
        let comments = self.service.repository.comments(self.pull.number)?;
        self.service.trusted_replies(&comments)
    }
}

/// Returns the answer to `--debug`: the command that opens the shell on the commenter's machine.
fn debug_instructions(scope: &Scope) -> String {
    let stage = scope.stages.first().map_or("STAGE", String::as_str);
    let command = shlex::try_join(["ci-run", "pipeline", "--debug", "--stage-list", stage])
        .unwrap_or_default();
    format!(
        "A shell needs your terminal. In a checkout, run:\n\n{}",
        code_block(&command)
    )
}
