//! One command, from a comment or an event file, with no server.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::{Decision, Service};
use crate::bot::task::{Ending, Request};
use crate::error::{Result, exit};
use crate::signals;
use crate::streams::say;

/// Sees one command through, and returns the exit code for it.
pub fn act(service: &Service, request: Request) -> Result<u8> {
    let signal = Arc::new(AtomicI32::new(0));
    let caught = signal.clone();
    signals::listen(move |number| {
        caught.store(number, Ordering::Relaxed);
        true
    })?;
    service.recover(false)?;
    let Some(task) = service.accept(vec![request])?.pop().flatten() else {
        say("this comment has been handled already");
        return service.publish().map(|()| exit::GREEN);
    };
    let decision = service.decide(&task);
    let is_refused = matches!(decision, Decision::Refuse(_) | Decision::NoSuchRun(_) | Decision::Stranger(_));
    service.record(&task, decision)?;
    let is_leaving = || signal.load(Ordering::Relaxed) != 0;
    let launched = service.claim()?.map_or(Ok(()), |task| {
        std::thread::scope(|threads| {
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
            service.launch(&task, &is_leaving)
        })
    });
    let task = service.give_up(task.id)?;
    service.publish().and(launched)?;
    Ok(match (signal.load(Ordering::Relaxed), task.conclusion().map(|(_, conclusion)| conclusion.ending)) {
        (number @ 1.., _) => exit::signal(number),
        _ if is_refused => exit::BAD_INPUT,
        (_, None | Some(Ending::Success)) => exit::GREEN,
        (_, Some(Ending::MachineFault)) => exit::MACHINE_FAULT,
        (_, Some(Ending::Failure | Ending::Aborted)) => exit::RED,
    })
}
