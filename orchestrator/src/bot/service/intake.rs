//! Asks the forge what the policy needs to know about a command, and records the decision.

use super::forge::Branches;
use super::{Service, abort};
use crate::bot::rules::command::{self, Command, Pin};
use crate::bot::rules::comments::Reply;
use crate::bot::rules::order::superseded_by;
use crate::bot::rules::past::{self, NoReuse, Past};
use crate::bot::rules::policy::{self, Passage, Pull};
use crate::bot::rules::reply::{self, reply};
use crate::bot::rules::scope::{Change, Scope, scope};
use crate::bot::rules::task::{Effect, Message, Run, State, Task};
use crate::error::{Error, Result};
use crate::host::random;
use crate::project::config::{Bot, Gate, Role};
use crate::results::report::markdown::{block, code};

/// The texts are Markdown.
pub enum Decision {
    Answer(String),
    Refuse(String),
    /// It is allowed, but builds on an earlier run that this queue does not hold.
    NoSuchRun(String),
    /// The author may not use the bot at all.
    Stranger(String),
    Kill,
    /// The commit passes untested.
    Pass(Vec<Message>),
    /// A merge group cannot be tested. `why` is plain text.
    Fail {
        commit: String,
        status: String,
        why: String,
    },
    Run(Run),
}

impl Decision {
    fn effect(&self) -> Option<Effect> {
        match self {
            Self::Kill => Some(Effect::Kill),
            Self::Pass(_) => Some(Effect::Pass),
            Self::Run(_) => Some(Effect::Run),
            Self::Answer(_)
            | Self::Refuse(_)
            | Self::NoSuchRun(_)
            | Self::Stranger(_)
            | Self::Fail { .. } => None,
        }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Refuse(_) | Self::NoSuchRun(_) | Self::Stranger(_) | Self::Fail { .. }
        )
    }

    /// What depends on earlier runs is also left to the runner that has them.
    pub fn needs_runner(&self) -> bool {
        self.effect().is_some() || matches!(self, Self::NoSuchRun(_))
    }
}

/// Why a command goes no further.
enum Halt {
    Refusal(String),
    Error(Error),
}

impl From<String> for Halt {
    fn from(refusal: String) -> Self {
        Self::Refusal(refusal)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

struct Case<'c> {
    service: &'c Service<'c>,
    task: &'c Task,
    role: Role,
    pull: Pull,
    policy: Bot,
}

impl Service<'_> {
    /// Changes nothing, except that a label is spent on the commit.
    pub fn decide(&self, task: &Task) -> Decision {
        if let Some(group) = &task.request.merge_group {
            return self.decide_on_group(group);
        }
        self.consider(task).unwrap_or_else(|halt| match halt {
            Halt::Refusal(why) => Decision::Refuse(why),
            Halt::Error(error @ Error::Input(_)) => {
                Decision::Refuse(format!("This cannot run:\n\n{}", block(&error.message())))
            }
            Halt::Error(error) => Decision::Refuse(format!(
                "The bot is at fault. Please comment again.\n\n{}",
                block(&error.message())
            )),
        })
    }

    /// Never that of the pull request's base, which anybody who can push a branch can choose.
    pub fn policy_for(&self, pull: &Pull) -> Result<Bot> {
        self.policy
            .clone()
            .map_or_else(|| self.forge.policy(pull), Ok)
    }

    fn consider(&self, task: &Task) -> Result<Decision, Halt> {
        let role = self.forge.role(&task.request.author)?;
        let pull = self.forge.pull(task.request.pr)?;
        let command = command::parse(&task.request.line);
        // A default branch that cannot be fetched or read must not keep a run alive.
        if command == Ok(Command::Kill)
            && role
                >= self
                    .policy
                    .as_ref()
                    .map_or(Role::Admin, |policy| policy.role)
        {
            return Ok(Decision::Kill);
        }
        let policy = self.policy_for(&pull)?;
        if role < policy.role {
            return Ok(Decision::Stranger(format!(
                "The bot's commands need the role {}.",
                policy.role
            )));
        }
        let case = Case {
            service: self,
            task,
            role,
            pull,
            policy,
        };
        let wrong =
            |cause: String| format!("That is no command; see `/bot help`.\n\n{}", block(&cause));
        match command.map_err(wrong)? {
            Command::Help => Ok(Decision::Answer(block(&command::help()))),
            Command::Kill => Ok(Decision::Kill),
            Command::Run(run) => case.run(&run),
            Command::Skip { comment, pin } => case.skip(&pin, &comment.join(" ")),
            Command::ReusePipeline(pin) => case.reuse(&pin),
        }
    }

    pub fn record(&self, task: &Task, decision: Decision) -> Result<()> {
        self.queue.change(|queue| {
            let mut task = Task {
                state: State::Done,
                ..queue.task(task.id)?
            };
            let history = queue.history(&task.request)?;
            let decision = match decision
                .effect()
                .and_then(|effect| superseded_by(&task, effect, &history))
            {
                Some(later) => Decision::Answer(format!(
                    "This was delivered late, and is replaced by {}.",
                    cause(later)
                )),
                None => decision,
            };
            task.effect = decision.effect();
            let mut aborted = Vec::new();
            if task.effect.is_some() {
                let is_earlier_run = |other: &&Task| {
                    other.is_live_run() && other.request.order() <= task.request.order()
                };
                for mut earlier in history.iter().filter(is_earlier_run).cloned() {
                    let messages = abort(&mut earlier, &format!("Stopped by {}.", cause(&task)));
                    queue.save(&earlier, messages)?;
                    aborted.push(format!("Run {} is stopped.", earlier.id));
                }
            }
            let messages = match decision {
                // Nobody has asked, so nobody waits for an answer.
                Decision::Answer(_) | Decision::Kill if task.is_of_merge_queue() => Vec::new(),
                Decision::Answer(text) | Decision::Refuse(text) | Decision::NoSuchRun(text) => {
                    vec![reply(&task, text)]
                }
                Decision::Stranger(text) => {
                    task.from_stranger = true;
                    // Once is enough, or anybody could spend the bot's rate limit.
                    let was_told = |other: &Task| {
                        other.from_stranger && other.request.author == task.request.author
                    };
                    Vec::from_iter((!history.iter().any(was_told)).then(|| reply(&task, text)))
                }
                Decision::Kill if aborted.is_empty() => {
                    vec![reply(
                        &task,
                        "No run is under way that was asked for before this comment.".into(),
                    )]
                }
                Decision::Kill => vec![reply(&task, aborted.join(" "))],
                Decision::Pass(messages) => messages,
                Decision::Fail {
                    commit,
                    status,
                    why,
                } => reply::group_cannot_run(&task, &commit, &status, &why),
                Decision::Run(run) => {
                    let messages = vec![
                        reply::underway(&task, &run, "QUEUED", None),
                        reply::pending(&task, &run),
                    ];
                    task.state = State::Queued;
                    task.run = Some(run);
                    messages
                }
            };
            queue.save(&task, messages)
        })
    }
}

/// Names a task in the reply of another that it has stopped.
fn cause(task: &Task) -> String {
    match task.is_of_merge_queue() {
        true => "the merge queue, which has dropped this commit".to_owned(),
        false => format!(
            "{} from {}",
            code(&task.request.line),
            code(&task.request.author)
        ),
    }
}

pub fn new_run(policy: &Bot, pull: &Pull, scope: Scope) -> Run {
    Run {
        commit: pull.commit.clone(),
        stages: scope.stages,
        left_out: scope.left_out,
        partial: scope.partial,
        from_fork: pull.from_fork,
        args: [scope.args, policy.args.clone()].concat(),
        wrapper: policy.wrapper.clone(),
        status: policy.status.clone(),
        name_suffix: format!("-{}", &random::token()[..8]),
        ..Run::default()
    }
}

impl Case<'_> {
    fn run(&self, command: &command::Run) -> Result<Decision, Halt> {
        let policy = &self.policy;
        let flags = &command.flags;
        if !flags.debug {
            policy::may_run_code(policy, &self.pull)?;
            self.approve(&command.pin)?;
        }
        let past = command.failed.then(|| self.past()).transpose()?;
        let last = past.as_ref().and_then(Past::last_ended);
        let red = last.map_or(&[][..], |last| &last.red_stages);
        if last.is_some_and(|last| !last.is_here) {
            return Ok(Decision::NoSuchRun(
                "`--failed` needs the last run, and another machine has that.".into(),
            ));
        }
        if command.failed && red.is_empty() {
            return Ok(Decision::NoSuchRun(
                "`--failed` needs a last run with red tests, and there is none.".into(),
            ));
        }
        let scope = self.scope(command, red)?;
        if flags.debug {
            let stage = scope.stages.first().map_or("STAGE", String::as_str);
            let line = shlex::try_join(["ci-run", "pipeline", "--debug", "--stage-list", stage])
                .unwrap_or_default();
            return Ok(Decision::Answer(format!(
                "A shell needs your terminal. In a checkout, run:\n\n{}",
                block(&line)
            )));
        }
        for (gate, what) in policy::gates(policy, &scope, flags.high_priority) {
            self.pass_gate(gate, &what)?;
        }
        Ok(Decision::Run(Run {
            high_priority: flags.high_priority,
            failed_of: last.map(|last| last.id),
            ..new_run(policy, &self.pull, scope)
        }))
    }

    /// A status belongs to a commit, and counts in every pull request that has it. So a base that anybody can write
    /// to must not say what is required, or what has changed: the default branch stands in for it.
    fn scope(&self, command: &command::Run, red: &[String]) -> Result<Scope> {
        let Pull {
            base_branch,
            default_branch,
            ..
        } = &self.pull;
        let forge = self.service.forge;
        let is_trusted = base_branch == default_branch || forge.is_protected(base_branch)?;
        let branch = if is_trusted {
            base_branch
        } else {
            default_branch
        };
        let Branches {
            base,
            head,
            changed,
        } = forge.compare(&self.pull, branch)?;
        Ok(scope(
            &Change {
                base: &base,
                head: &head,
                paths: &changed,
            },
            command,
            red,
        )?)
    }

    fn skip(&self, pin: &Pin, why: &str) -> Result<Decision, Halt> {
        self.may_pass_untested(pin)?;
        Ok(self.pass("skipped", why, &self.past()?))
    }

    fn reuse(&self, pin: &Pin) -> Result<Decision, Halt> {
        self.may_pass_untested(pin)?;
        // A run that a broken project file has kept from starting is in no history, so look at the file itself.
        self.scope(&command::Run::default(), &[])?;
        let past = self.past()?;
        Ok(match past.reusable() {
            Ok(why) => self.pass("accepted", &why, &past),
            Err(NoReuse::NotPassed(why)) => Decision::Refuse(why),
            Err(NoReuse::NoRunHere(why)) => Decision::NoSuchRun(why),
        })
    }

    fn may_pass_untested(&self, pin: &Pin) -> Result<(), Halt> {
        self.approve(pin)?;
        self.pass_gate(&self.policy.skip, "Passing a commit untested")
    }

    fn pass(&self, how: &str, why: &str, past: &Past) -> Decision {
        let tested = past.last_tested();
        Decision::Pass(reply::passed_untested(
            self.task,
            &self.pull.commit,
            &self.policy.status,
            how,
            why,
            &tested,
        ))
    }

    fn past(&self) -> Result<Past> {
        let history = self
            .service
            .queue
            .change(|queue| queue.history(&self.task.request))?;
        Ok(Past::new(&history, &self.replies()?))
    }

    fn replies(&self) -> Result<Vec<Reply>> {
        self.service
            .replies_among(&self.service.forge.comments(self.pull.number)?)
    }

    fn approve(&self, pin: &Pin) -> Result<(), Halt> {
        let (request, pull) = (&self.task.request, &self.pull);
        let was_there = pin.commit.is_none()
            && !pull.from_fork
            && self.service.forge.was_pushed_before(pull, &request.at)?;
        Ok(policy::approves(request, pin, pull, was_there)?)
    }

    fn pass_gate(&self, gate: &Gate, what: &str) -> Result<(), Halt> {
        let is_open = match policy::passage(gate, self.role, &self.pull) {
            Passage::ByLabel(label) => self.spend_label(label)?,
            passage => passage == Passage::Open,
        };
        if is_open {
            Ok(())
        } else {
            Err(policy::shut(gate, what).into())
        }
    }

    /// Whether the label approves the head. The replies show what other machines have spent it on.
    fn spend_label(&self, label: &str) -> Result<bool> {
        let Some(labelling) = self.service.forge.labelling(&self.pull, label)? else {
            return Ok(false);
        };
        if past::first_commit_after(labelling, &self.replies()?)
            .is_some_and(|commit| commit != self.pull.commit)
        {
            return Ok(false);
        }
        self.service
            .queue
            .change(|queue| queue.spend_label(labelling.id, &self.pull.commit))
    }
}
