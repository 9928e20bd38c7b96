//! Moves tasks from state to state. Each function is one transaction on the queue.

use super::context::Service;
use super::owner;
use crate::bot::rules::decision::Decision;
use crate::bot::rules::request::Request;
use crate::bot::rules::task::{Task, TaskState};
use crate::bot::rules::transitions::{abort, apply_decision};
use crate::bot::rules::{reply, reply_format};
use crate::error::Result;
use crate::host::random;

/// A run is given up after this many starts, since it may be what keeps killing the bot.
const MAX_STARTS: u32 = 3;

/// What to do with the unfinished tasks of dead processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Orphans {
    Requeue,
    Abort,
}

/// Stores the requests as new tasks of this process, and returns those tasks. A request that is
/// already in the queue yields no task.
pub fn enqueue(service: &Service, requests: Vec<Request>) -> Result<Vec<Task>> {
    service.queue.transaction(|queue| {
        let mut tasks = Vec::new();
        for request in requests {
            let task = Task {
                marker: reply_format::new_marker(&random::token(), &request),
                request,
                owner: service.owner.name.clone(),
                ..Task::default()
            };
            if let Some(task) = queue.insert(task)? {
                tracing::debug!(task = task.id, pr = task.request.pr, "new task");
                tasks.push(task);
            }
        }
        Ok(tasks)
    })
}

/// Returns this process's tasks that wait for a decision. They are in the order in which they were
/// written, because a later command undoes an earlier one.
pub fn undecided(service: &Service) -> Result<Vec<Task>> {
    let mut tasks = service
        .queue
        .transaction(|queue| queue.unfinished_tasks())?;
    tasks.retain(|task| task.state == TaskState::New && task.owner == service.owner.name);
    tasks.sort_by_key(|task| task.request.time());
    Ok(tasks)
}

/// Stores a decision, aborts the runs that it replaces, and puts the replies in the outbox.
pub fn record_decision(service: &Service, task: &Task, decision: Decision) -> Result<()> {
    tracing::debug!(
        task = task.id,
        action = ?decision.action(),
        is_refusal = decision.is_refusal(),
        "decided on a task"
    );
    service.queue.transaction(|queue| {
        let task = queue.task(task.id)?;
        let history = queue.history(&task.request)?;
        for update in apply_decision(task, decision, &history) {
            queue.save(&update.task, update.messages)?;
        }
        Ok(())
    })
}

/// Marks this process's next queued run as running, and returns it. High priority goes first, and
/// otherwise the run that arrived first.
pub fn start_next_run(service: &Service) -> Result<Option<Task>> {
    service.queue.transaction(|queue| {
        let next = queue
            .unfinished_tasks()?
            .into_iter()
            .filter(|task| task.state == TaskState::Queued && task.owner == service.owner.name)
            .min_by_key(|task| !has_high_priority(task));
        let Some(mut task) = next else {
            return Ok(None);
        };

        task.state = TaskState::Running;
        if let Some(run) = &mut task.run {
            run.start_count += 1;
        }
        let messages = match &task.run {
            Some(run) => vec![reply::run_started(&task, run)],
            None => Vec::new(),
        };
        queue.save(&task, messages)?;
        Ok(Some(task))
    })
}

fn has_high_priority(task: &Task) -> bool {
    task.run.as_ref().is_some_and(|run| run.high_priority)
}

/// Aborts the task because its job was cancelled, unless it is done. Returns its final form.
pub fn cancel_if_unfinished(service: &Service, task_id: i64) -> Result<Task> {
    service.queue.transaction(|queue| {
        let mut task = queue.task(task_id)?;
        let messages = if task.state == TaskState::Done {
            Vec::new()
        } else {
            abort(&mut task, "Its job was cancelled.")
        };
        queue.save(&task, messages)?;
        Ok(task)
    })
}

/// Makes this process the owner of the unfinished tasks of dead processes.
pub fn adopt_orphans(service: &Service, orphans: Orphans) -> Result<()> {
    service.queue.transaction(|queue| {
        for mut task in queue.unfinished_tasks()? {
            if owner::is_alive(&service.folder, &task.owner)? {
                continue;
            }
            tracing::debug!(task = task.id, ?orphans, "the task's owner is dead");
            owner::forget_dead(&service.folder, &task.owner);
            task.owner.clone_from(&service.owner.name);

            let messages = if orphans == Orphans::Requeue && has_starts_left(&task) {
                task.state = match task.run {
                    Some(_) => TaskState::Queued,
                    None => TaskState::New,
                };
                Vec::new()
            } else {
                abort(&mut task, "The bot was stopped before this was done.")
            };
            queue.save(&task, messages)?;
        }
        Ok(())
    })
}

fn has_starts_left(task: &Task) -> bool {
    task.run
        .as_ref()
        .is_none_or(|run| run.start_count < MAX_STARTS)
}
