//! Queues equal requests inside this process, so that most stay out of the machine's queue.
//!
//! Every waiter in the machine's queue reads all the claims after each change. With hundreds of
//! parts, the cost of waiting would grow with their number. But equal requests are served in order,
//! so only the first of them can be next, and the others can sleep until they move up. They keep
//! their tickets, and with them their positions among the requests of other runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Thread};

use super::cancel::Cancel;
use super::policy::{Request, WaitReason};
use crate::host::mutex::lock;

/// How many waiters at the front of a local queue may enter the machine's queue.
///
/// With two, the local queue is still represented there just after its first waiter is served.
const FRONT_LENGTH: usize = 2;

/// One queue of threads for each distinct request.
#[derive(Default)]
pub struct LocalQueues(Mutex<State>);

#[derive(Default)]
struct State {
    queues: BTreeMap<Request, Queue>,
    /// The arrival number of the newest waiter. Each waiter is identified by its number.
    last_arrival: u64,
}

#[derive(Default)]
struct Queue {
    /// The waiting threads, by arrival number.
    waiters: BTreeMap<u64, Thread>,
    /// Why the waiters at the front are waiting.
    wait_reason: Option<WaitReason>,
    /// The arrival numbers of the waiters that have not been given a reason yet.
    awaiting_reason: BTreeSet<u64>,
}

/// A thread's position in a local queue. Dropping it lets the next waiter move up.
pub struct LocalPosition<'a> {
    queues: &'a LocalQueues,
    request: &'a Request,
    arrival: u64,
}

impl LocalQueues {
    /// Sleeps until this thread is at the front of its queue, or returns `None` once cancelled.
    ///
    /// `on_wait` is called at most once, with the reason why the front of the queue is waiting.
    pub fn await_front<'a>(
        &'a self,
        request: &'a Request,
        cancel: &Cancel,
        mut on_wait: impl FnMut(WaitReason),
    ) -> Option<LocalPosition<'a>> {
        let position = self.join(request);
        cancel.unpark_this_thread_on_cancel();
        while !cancel.is_cancelled() {
            let mut state = self.lock();
            let queue = state.queues.get_mut(request)?;
            if queue.is_at_front(position.arrival) {
                return Some(position);
            }
            let new_reason = queue.take_reason_for(position.arrival);
            drop(state);
            match new_reason {
                Some(reason) => on_wait(reason),
                None => thread::park(),
            }
        }
        None
    }

    fn join<'a>(&'a self, request: &'a Request) -> LocalPosition<'a> {
        let mut state = self.lock();
        state.last_arrival += 1;
        let arrival = state.last_arrival;
        let queue = state.queues.entry(request.clone()).or_default();
        queue.waiters.insert(arrival, thread::current());
        queue.awaiting_reason.insert(arrival);
        LocalPosition {
            queues: self,
            request,
            arrival,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Queue {
    fn is_at_front(&self, arrival: u64) -> bool {
        let mut front = self.waiters.keys().take(FRONT_LENGTH);
        front.any(|&waiter| waiter == arrival)
    }

    /// The reason for the wait, if it is known and this waiter has not been given one before.
    fn take_reason_for(&mut self, arrival: u64) -> Option<WaitReason> {
        if self.wait_reason.is_some() && self.awaiting_reason.remove(&arrival) {
            return self.wait_reason.clone();
        }
        None
    }
}

impl LocalPosition<'_> {
    /// Tells the waiters behind this one why they wait. Only the first reason wakes them.
    pub fn share_wait_reason(&self, reason: &WaitReason) {
        let mut state = self.queues.lock();
        let Some(queue) = state.queues.get_mut(self.request) else {
            return;
        };
        let is_first_reason = queue.wait_reason.is_none();
        queue.wait_reason = Some(reason.clone());
        if is_first_reason {
            for waiter in queue.waiters.values() {
                waiter.unpark();
            }
        }
    }
}

impl Drop for LocalPosition<'_> {
    fn drop(&mut self) {
        let mut state = self.queues.lock();
        let Some(queue) = state.queues.get_mut(self.request) else {
            return;
        };
        queue.waiters.remove(&self.arrival);
        queue.awaiting_reason.remove(&self.arrival);
        for waiter in queue.waiters.values().take(FRONT_LENGTH) {
            waiter.unpark();
        }
        if queue.waiters.is_empty() {
            state.queues.remove(self.request);
        }
    }
}
