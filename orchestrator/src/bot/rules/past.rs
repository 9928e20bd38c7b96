//! A pull request's earlier runs, from this queue and from the replies of other machines, and what follows from them.

use super::comments::Reply;
use super::order::Order;
use super::task::{Ending, Task};
use crate::results::report::markdown::code;

pub struct PastRun {
    pub id: i64,
    /// This queue holds it. A reply can be edited, so the others may refuse a command but never pass a commit.
    pub is_here: bool,
    pub red_stages: Vec<String>,
    order: Order,
    commit: String,
    /// It was asked to run only some of the required tests.
    is_partial: bool,
    /// It ran every required stage on real GPUs.
    is_whole: bool,
    /// `Aborted` while it is under way.
    ending: Ending,
}

/// Why `reuse-pipeline` is refused, in Markdown.
pub enum NoReuse {
    NotPassed(String),
    /// Another machine may hold a pass.
    NoRunHere(String),
}

/// Newest first.
pub struct Past(Vec<PastRun>);

impl Past {
    pub fn new(history: &[Task], replies: &[Reply]) -> Self {
        let elsewhere = replies
            .iter()
            .filter(|reply| history.iter().all(|task| task.mark != reply.mark));
        let mut runs: Vec<_> = history
            .iter()
            .filter_map(of_task)
            .chain(elsewhere.filter_map(of_reply))
            .collect();
        runs.sort_by_key(|run| run.order);
        runs.reverse();
        Self(runs)
    }

    pub fn last_ended(&self) -> Option<&PastRun> {
        self.0.iter().find(|run| run.ending != Ending::Aborted)
    }

    /// The last whole run must have passed, and no run may have failed since. Returns the reason for the pass.
    pub fn reusable(&self) -> Result<String, NoReuse> {
        let decides = |run: &&PastRun| match run.ending {
            Ending::Success => run.is_whole,
            Ending::Failure | Ending::MachineFault => true,
            // It may have been stopped because it was failing.
            Ending::Aborted => !run.is_partial,
        };
        let refusal = |why: &str| format!("{why}, so there is nothing to reuse.");
        let Some(run) = self.0.iter().find(decides) else {
            return Err(NoReuse::NoRunHere(refusal(
                "This pull request has had no whole run on real GPUs",
            )));
        };
        match run.ending {
            Ending::Success if run.is_here => {
                Ok(format!("run {} passed at {}", run.id, run.commit))
            }
            Ending::Success => Err(NoReuse::NoRunHere(refusal(
                "Another machine has the last whole run",
            ))),
            Ending::Aborted => Err(NoReuse::NotPassed(refusal(&format!(
                "Run {} has not finished",
                run.id
            )))),
            Ending::Failure | Ending::MachineFault => Err(NoReuse::NotPassed(refusal(&format!(
                "Run {} failed",
                run.id
            )))),
        }
    }

    /// A sentence on the last run that came to an end.
    pub fn last_tested(&self) -> String {
        let Some(run) = self.last_ended() else {
            return "No commit of this pull request has been tested.".to_owned();
        };
        let outcome = if run.ending == Ending::Success {
            "passed"
        } else {
            "failed"
        };
        let extent = if run.is_whole { "wholly" } else { "partly" };
        format!(
            "What was last tested is {}, {extent}, in run {}; it {outcome}.",
            code(&run.commit),
            run.id
        )
    }
}

/// The first commit that was run or passed after this moment, on any machine.
pub fn first_commit_after(moment: Order, replies: &[Reply]) -> Option<&str> {
    let later = replies
        .iter()
        .filter(|reply| reply.order.microsecond > moment.microsecond);
    let commits =
        later.filter_map(|reply| Some((reply.order, reply.heading.as_ref()?.commit.as_str())));
    commits.min().map(|(_, commit)| commit)
}

fn of_task(task: &Task) -> Option<PastRun> {
    let run = task.run.as_ref()?;
    let conclusion = run.result.clone().unwrap_or_default();
    Some(PastRun {
        id: task.id,
        is_here: true,
        red_stages: conclusion.red_stages,
        order: task.request.order(),
        commit: run.commit.clone(),
        is_partial: run.partial,
        is_whole: conclusion.whole,
        ending: conclusion.ending,
    })
}

fn of_reply(reply: &Reply) -> Option<PastRun> {
    let heading = reply.heading.as_ref()?;
    Some(PastRun {
        id: heading.run?,
        is_here: false,
        red_stages: Vec::new(),
        order: reply.order,
        commit: heading.commit.clone(),
        is_partial: heading.is_partial,
        is_whole: !heading.is_partial,
        ending: heading.ending,
    })
}
