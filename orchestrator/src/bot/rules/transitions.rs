//! How a decision or an abort changes the tasks in the queue, and which messages announce that.

use super::decision::Decision;
use super::message::Message;
use super::reply;
use super::task::{Action, RunResult, Task, TaskState};
use crate::results::report::markdown::code_span;

/// A changed task, and the messages that must be saved in the same transaction.
pub struct TaskUpdate {
    pub task: Task,
    pub messages: Vec<Message>,
}

/// Returns the updates that carry out a decision: first the runs that it aborts, then the task
/// itself. `history` holds the tasks with the same subject, oldest first.
pub fn apply_decision(mut task: Task, decision: Decision, history: &[Task]) -> Vec<TaskUpdate> {
    let decision = unless_superseded(decision, &task, history);
    task.state = TaskState::Done;
    task.recorded_action = decision.action();

    let mut updates = if task.recorded_action.is_some() {
        abort_earlier_runs(&task, history)
    } else {
        Vec::new()
    };

    let messages = match decision {
        // No person has asked, so nobody waits for a reply.
        Decision::Answer(_) | Decision::Kill if task.is_from_merge_queue() => Vec::new(),
        Decision::Answer(text) | Decision::Refuse(text) | Decision::NeedsEarlierRun(text) => {
            vec![reply::with_body(&task, text)]
        }
        Decision::Unauthorized(text) => {
            task.is_unauthorized = true;
            refuse_author_once(&task, text, history)
        }
        Decision::Kill => vec![reply::with_body(&task, describe_aborted_runs(&updates))],
        Decision::PassUntested(messages) => messages,
        Decision::FailMergeGroup {
            commit,
            required_status,
            reason,
        } => reply::merge_group_cannot_run(&task, &commit, &required_status, &reason),
        Decision::Run(run) => {
            let messages = reply::run_queued(&task, &run);
            task.state = TaskState::Queued;
            task.run = Some(run);
            messages
        }
    };
    updates.push(TaskUpdate { task, messages });
    updates
}

/// Marks a task as done before its time, and returns the messages that say why. The process that
/// runs the task notices the new state, and stops the pipeline.
pub fn abort(task: &mut Task, reason: &str) -> Vec<Message> {
    task.state = TaskState::Done;
    let aborted = RunResult::default();
    if let Some(run) = &mut task.run {
        run.result = Some(aborted.clone());
    }
    match &task.run {
        Some(run) => reply::run_ended(task, run, &aborted, None, reason),
        None => {
            let body = format!("{reason} Please comment again.");
            vec![reply::with_body(task, body)]
        }
    }
}

/// Replaces the decision with a plain answer if a command that was written later has already taken
/// effect, and would have undone this one. Otherwise a late delivery could start a run that was
/// killed, or pass a commit that is being tested.
fn unless_superseded(decision: Decision, task: &Task, history: &[Task]) -> Decision {
    let Some(action) = decision.action() else {
        return decision;
    };
    for other in history {
        if other.request.time() > task.request.time()
            && let Some(later_action) = other.action()
            && is_undone_by(action, later_action)
        {
            return Decision::Answer(format!(
                "This was delivered late, and is replaced by {}.",
                describe_as_cause(other)
            ));
        }
    }
    decision
}

fn is_undone_by(earlier: Action, later: Action) -> bool {
    match earlier {
        Action::Run => true,
        Action::PassUntested => later != Action::Kill,
        Action::Kill => false,
    }
}

/// Aborts the unfinished runs that were requested before `task`. Later runs are left alone, since
/// the task may have been delivered late.
fn abort_earlier_runs(task: &Task, history: &[Task]) -> Vec<TaskUpdate> {
    let reason = format!("Stopped by {}.", describe_as_cause(task));
    let mut updates = Vec::new();
    for other in history {
        if other.is_queued_or_running() && other.request.time() <= task.request.time() {
            let mut earlier = other.clone();
            let messages = abort(&mut earlier, &reason);
            updates.push(TaskUpdate {
                task: earlier,
                messages,
            });
        }
    }
    updates
}

/// An unauthorized author gets only one reply in each pull request. Otherwise anybody could use up
/// the bot's rate limit by commenting.
fn refuse_author_once(task: &Task, refusal: String, history: &[Task]) -> Vec<Message> {
    let was_refused_before = history
        .iter()
        .any(|other| other.is_unauthorized && other.request.author == task.request.author);
    if was_refused_before {
        return Vec::new();
    }
    vec![reply::with_body(task, refusal)]
}

/// Returns the reply to `/bot kill`.
fn describe_aborted_runs(aborted: &[TaskUpdate]) -> String {
    if aborted.is_empty() {
        return "No run is under way that was asked for before this comment.".to_owned();
    }
    let sentences: Vec<_> = aborted
        .iter()
        .map(|update| format!("Run {} is stopped.", update.task.id))
        .collect();
    sentences.join(" ")
}

/// Names a task in the reply of another task that it has stopped or replaced.
fn describe_as_cause(task: &Task) -> String {
    if task.is_from_merge_queue() {
        return "the merge queue, which has dropped this commit".to_owned();
    }
    let request = &task.request;
    format!(
        "{} from {}",
        code_span(&request.line),
        code_span(&request.author)
    )
}
