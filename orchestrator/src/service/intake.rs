//! Asks the forge what the policy needs to know about a command, and records the decision.

use super::{Service, abort};
use crate::bot::command::{self, Command, Pin};
use crate::bot::policy::{self, Passage, Pull};
use crate::bot::reply::{self, reply};
use crate::bot::scope::{Change, scope};
use crate::bot::task::{Ending, Message, Run, State, Task};
use crate::error::{Error, Result};
use crate::input::config::{Config, Gate, Role};
use crate::report::markdown::{block, code};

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
    Run(Run),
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
    /// With the policy in force.
    base: Config,
    history: Vec<Task>,
}

impl Service<'_> {
    /// Changes nothing, except that a label is spent on the commit.
    pub fn decide(&self, task: &Task) -> Decision {
        self.consider(task).unwrap_or_else(|halt| match halt {
            Halt::Refusal(why) => Decision::Refuse(why),
            Halt::Error(error @ Error::Input(_)) => {
                Decision::Refuse(format!("This cannot run:\n\n{}", block(&error.message())))
            }
            Halt::Error(error) => {
                Decision::Refuse(format!("The bot is at fault. Please comment again.\n\n{}", block(&error.message())))
            }
        })
    }

    fn consider(&self, task: &Task) -> Result<Decision, Halt> {
        let (role, pull) = (self.forge.role(&task.request.author)?, self.forge.pull(task.request.pr)?);
        let command = command::parse(&task.request.line);
        // A base branch that cannot be fetched or read must not keep a run alive.
        if command == Ok(Command::Kill) && role >= self.policy.as_ref().map_or(Role::Admin, |policy| policy.role) {
            return Ok(Decision::Kill);
        }
        let mut base = self.forge.base_config(&pull)?;
        base.bot = self.policy.clone().unwrap_or(base.bot);
        if role < base.bot.role {
            return Ok(Decision::Stranger(format!("The bot's commands need the role {}.", base.bot.role)));
        }
        let history = self.queue.change(|queue| queue.of_pr(pull.number))?;
        let case = Case { service: self, task, role, pull, base, history };
        let wrong = |cause: String| format!("That is no command; see `/bot help`.\n\n{}", block(&cause));
        match command.map_err(wrong)? {
            Command::Help => Ok(Decision::Answer(block(&command::help()))),
            Command::Kill => Ok(Decision::Kill),
            Command::Run(run) => case.run(&run),
            Command::Skip { comment, pin } => case.pass(&pin, "skipped", Ok(comment.join(" "))),
            Command::ReusePipeline(pin) => case.pass(&pin, "accepted", case.reusable()),
        }
    }

    pub fn record(&self, task: &Task, decision: Decision) -> Result<()> {
        self.queue.change(|queue| {
            let mut task = Task { state: State::Done, ..queue.task(task.id)? };
            let (history, mut aborted) = (queue.of_pr(task.request.pr)?, Vec::new());
            if matches!(decision, Decision::Kill | Decision::Pass(_) | Decision::Run(_)) {
                let why = format!("Stopped by {} from {}.", code(&task.request.line), code(&task.request.author));
                for mut earlier in history.iter().filter(|other| other.is_live_run()).cloned() {
                    let messages = abort(&mut earlier, &why);
                    queue.save(&earlier, messages)?;
                    aborted.push(format!("Run {} is stopped.", earlier.id));
                }
            }
            let messages = match decision {
                Decision::Answer(text) | Decision::Refuse(text) | Decision::NoSuchRun(text) => vec![reply(&task, text)],
                Decision::Stranger(text) => {
                    task.from_stranger = true;
                    // Once is enough, or anybody could spend the bot's rate limit.
                    let was_told = |other: &Task| other.from_stranger && other.request.author == task.request.author;
                    Vec::from_iter((!history.iter().any(was_told)).then(|| reply(&task, text)))
                }
                Decision::Kill if aborted.is_empty() => vec![reply(&task, "No run is under way now.".into())],
                Decision::Kill => vec![reply(&task, aborted.join(" "))],
                Decision::Pass(messages) => messages,
                Decision::Run(run) => {
                    let messages = vec![reply::underway(&task, &run, "QUEUED", None), reply::pending(&task, &run)];
                    (task.state, task.run) = (State::Queued, Some(run));
                    messages
                }
            };
            queue.save(&task, messages)
        })
    }
}

impl Case<'_> {
    fn run(&self, command: &command::Run) -> Result<Decision, Halt> {
        let (policy, flags) = (&self.base.bot, &command.flags);
        if !flags.debug {
            policy::may_run_code(policy, &self.pull)?;
            self.approve(&command.pin)?;
        }
        let last = self.history.iter().rev().filter_map(|task| Some((task.id, task.conclusion()?.1)));
        let last = last.into_iter().find(|(_, last)| last.ending != Ending::Aborted).filter(|_| command.failed);
        let red = last.map_or(&[][..], |(_, last)| &last.red_stages);
        if command.failed && red.is_empty() {
            return Ok(Decision::NoSuchRun("`--failed` needs a last run with red tests, and there is none.".into()));
        }
        let (head, paths) = self.service.forge.change(&self.pull)?;
        let scope =
            scope(&Change { base: &self.base, head: &head, paths: &paths }, command, red).map_err(Error::from)?;
        if flags.debug {
            let stage = scope.stages.first().map_or("STAGE", String::as_str);
            let line = shlex::try_join(["ci-run", "pipeline", "--debug", "--stage-list", stage]).unwrap_or_default();
            return Ok(Decision::Answer(format!(
                "A shell needs your terminal. In a checkout, run:\n\n{}",
                block(&line)
            )));
        }
        for (gate, what) in policy::gates(policy, &scope, flags.high_priority) {
            self.pass_gate(gate, &what)?;
        }
        Ok(Decision::Run(Run {
            commit: self.pull.commit.clone(),
            stages: scope.stages,
            left_out: scope.left_out,
            partial: scope.partial,
            from_fork: self.pull.from_fork,
            high_priority: flags.high_priority,
            args: [scope.args, policy.args.clone()].concat(),
            failed_of: last.map(|(id, _)| id),
            wrapper: policy.wrapper.clone(),
            status: policy.status.clone(),
            ..Run::default()
        }))
    }

    fn pass(&self, pin: &Pin, how: &str, why: Result<String, String>) -> Result<Decision, Halt> {
        self.approve(pin)?;
        self.pass_gate(&self.base.bot.skip, "Passing a commit untested")?;
        let (status, tested) = (&self.base.bot.status, reply::last_tested(&self.history));
        Ok(why.map_or_else(Decision::NoSuchRun, |why| {
            Decision::Pass(reply::passed_untested(self.task, &self.pull.commit, status, how, &why, &tested))
        }))
    }

    fn reusable(&self) -> Result<String, String> {
        let runs = self.history.iter().rev().filter_map(|task| Some((task.id, task.conclusion()?)));
        let counts = |ending| matches!(ending, Ending::Success | Ending::Failure);
        match runs.into_iter().find(|(_, (_, last))| last.whole && counts(last.ending)) {
            Some((id, (run, last))) if last.ending == Ending::Success => {
                Ok(format!("run {id} passed at {}", run.commit))
            }
            Some((id, _)) => Err(format!("The last whole run, {id}, failed, so there is nothing to reuse.")),
            None => Err("This pull request has had no whole run on real GPUs, so there is nothing to reuse.".into()),
        }
    }

    fn approve(&self, pin: &Pin) -> Result<(), Halt> {
        let (request, pull) = (&self.task.request, &self.pull);
        let was_there =
            pin.commit.is_none() && !pull.from_fork && self.service.forge.was_pushed_before(pull, &request.at)?;
        Ok(policy::approves(request, pin, pull, was_there)?)
    }

    fn pass_gate(&self, gate: &Gate, what: &str) -> Result<(), Halt> {
        let is_open = match policy::passage(gate, self.role, &self.pull) {
            Passage::ByLabel(label) => match self.service.forge.labelling(&self.pull, label)? {
                Some(labelling) => {
                    self.service.queue.change(|queue| queue.spend_label(labelling, &self.pull.commit))?
                }
                None => false,
            },
            passage => passage == Passage::Open,
        };
        if is_open { Ok(()) } else { Err(policy::shut(gate, what).into()) }
    }
}
