//! A pull request's earlier runs, on which `reuse-pipeline`, `skip`, `--failed` and labels depend.
//!
//! Machines share no queue. A machine finds its own runs in its queue, and those of other machines
//! in the bot's replies.

use super::event_time::EventTime;
use super::reply_format::PostedReply;
use super::task::{Conclusion, Task};
use crate::results::report::markdown::code_span;

/// A run that was requested earlier, and may still be under way.
pub struct EarlierRun {
    pub id: i64,
    /// The run is in this machine's queue. Any other run is known only from a reply, which anybody
    /// with write access can edit, so it may cause a refusal but must never pass a commit.
    pub is_in_queue: bool,
    /// Empty for a run that is known only from a reply.
    pub red_stages: Vec<String>,
    /// The stages that the run's commit did not need. Empty for a run known only from a reply.
    not_needed: Vec<String>,
    time: EventTime,
    commit: String,
    /// The command asked for only some of the required tests.
    is_partial: bool,
    /// The run covered every required stage, on real GPUs.
    is_full: bool,
    /// A run that is still under way counts as `Aborted`.
    conclusion: Conclusion,
}

/// Why `reuse-pipeline` is refused. The texts are Markdown.
pub enum ReuseRefusal {
    /// The run that decides has failed, has not finished, or lacks a stage.
    NotPassed(String),
    /// This queue has no run to reuse, but another machine's may.
    NotInQueue(String),
}

/// The runs of one pull request, newest first.
pub struct EarlierRuns(Vec<EarlierRun>);

impl EarlierRuns {
    /// Combines the queue's tasks with the replies that belong to none of those tasks.
    pub fn new(history: &[Task], replies: &[PostedReply]) -> Self {
        let mut runs: Vec<_> = history.iter().filter_map(EarlierRun::from_task).collect();
        for reply in replies {
            let is_in_queue = history.iter().any(|task| task.marker == reply.marker);
            if !is_in_queue && let Some(run) = EarlierRun::from_reply(reply) {
                runs.push(run);
            }
        }
        runs.sort_by_key(|run| run.time);
        runs.reverse();
        Self(runs)
    }

    /// Returns the newest run that has passed or failed.
    pub fn last_finished(&self) -> Option<&EarlierRun> {
        self.0
            .iter()
            .find(|run| run.conclusion != Conclusion::Aborted)
    }

    /// Checks that the last full run has passed, and that no run has failed since, so that an old
    /// pass cannot hide a newer failure. Returns the reason for passing the commit, as plain text.
    ///
    /// `needed_stages` are those that a run of the new commit would have.
    pub fn check_reusable(&self, needed_stages: &[String]) -> Result<String, ReuseRefusal> {
        let Some(run) = self.0.iter().find(|run| run.decides_reuse()) else {
            let text = nothing_to_reuse("This pull request has had no whole run on real GPUs");
            return Err(ReuseRefusal::NotInQueue(text));
        };
        match run.conclusion {
            Conclusion::Success if run.is_in_queue => {
                run.check_no_stage_became_needed(needed_stages)?;
                Ok(format!("run {} passed at {}", run.id, run.commit))
            }
            Conclusion::Success => {
                let text = nothing_to_reuse("Another machine has the last whole run");
                Err(ReuseRefusal::NotInQueue(text))
            }
            Conclusion::Aborted => {
                let text = nothing_to_reuse(&format!("Run {} has not finished", run.id));
                Err(ReuseRefusal::NotPassed(text))
            }
            Conclusion::Failure | Conclusion::MachineFault => {
                let text = nothing_to_reuse(&format!("Run {} failed", run.id));
                Err(ReuseRefusal::NotPassed(text))
            }
        }
    }

    /// Returns a sentence of Markdown about the last run that finished.
    pub fn describe_last_tested(&self) -> String {
        let Some(run) = self.last_finished() else {
            return "No commit of this pull request has been tested.".to_owned();
        };
        let verdict = if run.conclusion == Conclusion::Success {
            "passed"
        } else {
            "failed"
        };
        let extent = if run.is_full { "wholly" } else { "partly" };
        format!(
            "What was last tested is {}, {extent}, in run {}; it {verdict}.",
            code_span(&run.commit),
            run.id
        )
    }
}

impl EarlierRun {
    fn from_task(task: &Task) -> Option<Self> {
        let run = task.run.as_ref()?;
        let result = run.result.clone().unwrap_or_default();
        Some(Self {
            id: task.id,
            is_in_queue: true,
            red_stages: result.red_stages,
            not_needed: run.not_needed.clone(),
            time: task.request.time(),
            commit: run.commit.clone(),
            is_partial: run.partial,
            is_full: result.is_full,
            conclusion: result.conclusion,
        })
    }

    fn from_reply(reply: &PostedReply) -> Option<Self> {
        let summary = reply.summary.as_ref()?;
        Some(Self {
            id: summary.run_id?,
            is_in_queue: false,
            red_stages: Vec::new(),
            not_needed: Vec::new(),
            time: reply.time,
            commit: summary.commit.clone(),
            is_partial: summary.is_partial,
            is_full: !summary.is_partial,
            conclusion: summary.conclusion,
        })
    }

    /// A run that needed few stages, or none, says nothing about the stages that are needed now.
    fn check_no_stage_became_needed(&self, needed_stages: &[String]) -> Result<(), ReuseRefusal> {
        let mut needed_stages = needed_stages.iter();
        let Some(stage) = needed_stages.find(|stage| self.not_needed.contains(stage)) else {
            return Ok(());
        };
        let reason = format!(
            "This commit needs {}, which run {} did not",
            code_span(stage),
            self.id
        );
        Err(ReuseRefusal::NotPassed(nothing_to_reuse(&reason)))
    }

    /// Whether this run settles `reuse-pipeline`, so that older runs do not matter.
    fn decides_reuse(&self) -> bool {
        match self.conclusion {
            Conclusion::Success => self.is_full,
            Conclusion::Failure | Conclusion::MachineFault => true,
            // Somebody may have killed the run because it was failing, to fall back on an old pass.
            Conclusion::Aborted => !self.is_partial,
        }
    }
}

fn nothing_to_reuse(reason: &str) -> String {
    format!("{reason}, so there is nothing to reuse.")
}

/// Returns the first commit that any machine has run, or passed untested, after this time.
pub fn first_commit_after(time: EventTime, replies: &[PostedReply]) -> Option<&str> {
    let (_, commit) = replies
        .iter()
        .filter(|reply| reply.time.microsecond > time.microsecond)
        .filter_map(|reply| Some((reply.time, reply.summary.as_ref()?.commit.as_str())))
        .min()?;
    Some(commit)
}
