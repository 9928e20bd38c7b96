//! One command, from a comment or an event file, with no server.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::{Decision, Orphans, Service};
use crate::bot::rules::comments;
use crate::bot::rules::task::{Ending, Request, Task};
use crate::error::{Result, exit};
use crate::host::signals;
use crate::host::streams::say;

/// The pull request's other commands that have no reply yet, oldest first.
#[derive(Default)]
struct Waiting {
    earlier: Vec<Request>,
    later: Vec<Request>,
}

/// Answers what needs no GPU runner. Returns whether a job on one must follow.
pub fn admit(service: &Service, request: Request) -> Result<bool> {
    let Some(waiting) = waiting_beside(service, &request)? else {
        return Ok(false);
    };
    let decision = preview(service, &request);
    if decision.needs_runner() {
        // Our job would cancel that of the later command, which acts on both in their order.
        return Ok(!waiting
            .later
            .iter()
            .any(|later| preview(service, later).needs_runner()));
    }
    if let Some(task) = service.accept(vec![request])?.pop() {
        service.record(&task, decision)?;
    }
    service.publish().map(|()| false)
}

/// Sees one command through, and returns the exit code for it.
pub fn act(service: &Service, request: Request) -> Result<u8> {
    let signal = Arc::new(AtomicI32::new(0));
    let caught = signal.clone();
    signals::listen(move |number| {
        caught.store(number, Ordering::Relaxed);
        true
    })?;
    service.recover(Orphans::Abort)?;
    let Some((task, decision)) = take_in(service, request)? else {
        say("this comment has been handled already");
        return service.publish().map(|()| exit::GREEN);
    };
    let is_refused = decision.is_refusal();
    service.record(&task, decision)?;
    let is_leaving = || signal.load(Ordering::Relaxed) != 0;
    let launched = service
        .claim()?
        .map_or(Ok(()), |claimed| run(service, &claimed, &is_leaving));
    let task = service.give_up(task.id)?;
    service.publish().and(launched)?;
    Ok(
        match (
            signal.load(Ordering::Relaxed),
            task.conclusion().map(|(_, conclusion)| conclusion.ending),
        ) {
            (number @ 1.., _) => exit::signal(number),
            _ if is_refused => exit::BAD_INPUT,
            (_, None | Some(Ending::Success)) => exit::GREEN,
            (_, Some(Ending::MachineFault)) => exit::MACHINE_FAULT,
            (_, Some(Ending::Failure | Ending::Aborted)) => exit::RED,
        },
    )
}

/// First acts on the earlier commands whose jobs are late, or were cancelled by this one before they started.
fn take_in(service: &Service, request: Request) -> Result<Option<(Task, Decision)>> {
    let Some(Waiting { mut earlier, .. }) = waiting_beside(service, &request)? else {
        return Ok(None);
    };
    earlier.retain(|earlier| preview(service, earlier).needs_runner());
    for task in service.accept(earlier)? {
        service.record(&task, service.decide(&task))?;
    }
    let Some(task) = service.accept(vec![request])?.pop() else {
        return Ok(None);
    };
    let decision = service.decide(&task);
    Ok(Some((task, decision)))
}

/// None if the request itself has been answered.
fn waiting_beside(service: &Service, request: &Request) -> Result<Option<Waiting>> {
    if request.comment_id().is_none() {
        return Ok(Some(Waiting::default()));
    }
    let listed = service.forge.comments(request.pr)?;
    let replies = service.replies_among(&listed)?;
    if comments::is_answered(request, &replies) {
        return Ok(None);
    }
    let others = comments::waiting_beside(request, &listed, &replies);
    let (earlier, later) = others
        .into_iter()
        .partition(|other| other.order() < request.order());
    Ok(Some(Waiting { earlier, later }))
}

fn preview(service: &Service, request: &Request) -> Decision {
    service.decide(&Task {
        request: request.clone(),
        ..Task::default()
    })
}

fn run(service: &Service, task: &Task, is_leaving: &(dyn Fn() -> bool + Sync)) -> Result<()> {
    let launched = std::thread::scope(|threads| {
        let (_running, ended) = mpsc::channel::<()>();
        threads.spawn(move || {
            // What fails here stays in the outbox, for the next turn.
            service.publish().ok();
            while ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                // Actions kills a cancelled job after ten seconds, which a pipeline may need in order to stop.
                if is_leaving() {
                    service.give_up(task.id).ok();
                }
                service.publish().ok();
            }
        });
        service.launch(task, is_leaving)
    });
    service.give_up(task.id).and(launched)
}
