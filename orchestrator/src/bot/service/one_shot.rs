//! Handles one request without a server: the event of an Actions job, or a local comment.
//!
//! In GitHub Actions a request passes through two jobs. The first calls [`admit`] on a hosted
//! runner. The second calls [`act`] on the GPU runner, and cancels the pull request's earlier job
//! there, even one that has not started. A job therefore also looks after the commands around its
//! own.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::context::Service;
use super::decide::decide;
use super::tasks::{self, Orphans};
use super::{launch, outbox};
use crate::bot::rules::comments;
use crate::bot::rules::decision::Decision;
use crate::bot::rules::request::Request;
use crate::bot::rules::task::{Conclusion, Task};
use crate::error::{Result, exit};
use crate::host::debug_log::OrLog;
use crate::host::signals;
use crate::host::streams::eprint_line;

/// How often the outbox is sent while a pipeline runs.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

/// The pull request's other commands that have no reply yet, oldest first.
#[derive(Default)]
struct WaitingCommands {
    earlier: Vec<Request>,
    later: Vec<Request>,
}

/// The last signal that has asked this process to stop.
struct CaughtSignal(Arc<AtomicI32>);

impl CaughtSignal {
    fn listen() -> Result<Self> {
        let caught = Arc::new(AtomicI32::new(0));
        let for_listener = caught.clone();
        signals::listen(move |number| {
            for_listener.store(number, Ordering::Relaxed);
            true
        })?;
        Ok(Self(caught))
    }

    fn number(&self) -> Option<i32> {
        match self.0.load(Ordering::Relaxed) {
            0 => None,
            number => Some(number),
        }
    }
}

/// Answers a request that needs no GPU runner. Returns whether a job on a GPU runner must follow.
///
/// A refused command gets no such job, so it can neither take a GPU nor cancel a run.
pub fn admit(service: &Service, request: Request) -> Result<bool> {
    let Some(waiting) = waiting_commands(service, &request)? else {
        return Ok(false);
    };
    let decision = preview(service, &request);
    if decision.needs_gpu_runner() {
        // A later command's job acts on both commands in order, and this one's job would cancel it.
        let is_left_to_later_job = waiting
            .later
            .iter()
            .any(|later| preview(service, later).needs_gpu_runner());
        return Ok(!is_left_to_later_job);
    }
    if let Some(task) = tasks::enqueue(service, vec![request])?.pop() {
        tasks::record_decision(service, &task, decision)?;
    }
    outbox::flush(service)?;
    Ok(false)
}

/// Carries out one request, up to its final reply, and returns the exit code for it.
pub fn act(service: &Service, request: Request) -> Result<u8> {
    let signal = CaughtSignal::listen()?;
    tasks::adopt_orphans(service, Orphans::Abort)?;
    let Some(task) = enqueue_after_earlier_commands(service, request)? else {
        eprint_line("this comment has been handled already");
        outbox::flush(service)?;
        return Ok(exit::GREEN);
    };
    let decision = decide(service, &task);
    let is_refused = decision.is_refusal();
    tasks::record_decision(service, &task, decision)?;

    // An error of the run waits until the reply has been sent, so that no status stays pending.
    let run_outcome = match tasks::start_next_run(service)? {
        Some(started) => run_and_report_progress(service, &started, &signal),
        None => Ok(()),
    };
    let task = tasks::cancel_if_unfinished(service, task.id)?;
    outbox::flush(service)?;
    run_outcome?;

    if let Some(number) = signal.number() {
        return Ok(exit::signal(number));
    }
    if is_refused {
        return Ok(exit::BAD_INPUT);
    }
    Ok(match task.conclusion() {
        None | Some(Conclusion::Success) => exit::GREEN,
        Some(Conclusion::MachineFault) => exit::MACHINE_FAULT,
        Some(Conclusion::Failure | Conclusion::Aborted) => exit::RED,
    })
}

/// Stores the request as a task, or returns `None` if it has been handled already.
///
/// Earlier commands are decided first, since their jobs are late, or this job has cancelled them
/// before they started.
fn enqueue_after_earlier_commands(service: &Service, request: Request) -> Result<Option<Task>> {
    let Some(waiting) = waiting_commands(service, &request)? else {
        return Ok(None);
    };
    // A command that needs no GPU runner is left to its own `admit` job.
    let mut earlier = waiting.earlier;
    earlier.retain(|command| preview(service, command).needs_gpu_runner());
    for task in tasks::enqueue(service, earlier)? {
        tasks::record_decision(service, &task, decide(service, &task))?;
    }
    Ok(tasks::enqueue(service, vec![request])?.pop())
}

/// Finds the unanswered commands around a request. Returns `None` if the request itself has been
/// answered, so that running an old job again does not repeat its command.
fn waiting_commands(service: &Service, request: &Request) -> Result<Option<WaitingCommands>> {
    if request.comment_id().is_none() {
        return Ok(Some(WaitingCommands::default()));
    }
    let all_comments = service.repository.comments(request.pr)?;
    let replies = service.trusted_replies(&all_comments)?;
    if comments::is_answered(request, &replies) {
        return Ok(None);
    }
    let (earlier, later) = comments::other_waiting_commands(request, &all_comments, &replies)
        .into_iter()
        .partition(|other| other.time() < request.time());
    Ok(Some(WaitingCommands { earlier, later }))
}

/// Decides on a request without storing it.
fn preview(service: &Service, request: &Request) -> Decision {
    decide(service, &Task::unsaved(request.clone()))
}

/// Runs the task's pipeline, while a second thread sends the outbox.
fn run_and_report_progress(service: &Service, task: &Task, signal: &CaughtSignal) -> Result<()> {
    let is_stopping = || signal.number().is_some();
    let run_outcome = std::thread::scope(|threads| {
        // Nothing is sent on this channel. Dropping its sender tells the thread to finish.
        let (_while_running, run_ended) = mpsc::channel();
        threads.spawn(move || flush_until_run_ends(service, task, signal, &run_ended));
        launch::run_pipeline(service, task, &is_stopping)
    });
    tasks::cancel_if_unfinished(service, task.id)?;
    run_outcome
}

/// Errors do not stop this loop, since an unsent message stays in the outbox for the next turn.
fn flush_until_run_ends(
    service: &Service,
    task: &Task,
    signal: &CaughtSignal,
    run_ended: &Receiver<()>,
) {
    outbox::flush(service).or_log("send the outbox");
    while run_ended.recv_timeout(FLUSH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        // Actions kills a cancelled job after ten seconds, and a pipeline may need that long to
        // stop. The abort is therefore reported without waiting for the pipeline.
        if signal.number().is_some() {
            tasks::cancel_if_unfinished(service, task.id).or_log("abort the cancelled task");
        }
        outbox::flush(service).or_log("send the outbox");
    }
}
