//! Wakes this process's waiters when the machine's queue may have changed.
//!
//! A change that this process makes wakes them at once. Changes by other processes are found by
//! polling. The waiters share that work, so the queue is read once per interval in each process.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::policy::Claim;
use crate::host::mutex::lock;

/// How often this process reads the queue for changes that other processes have made.
pub const QUEUE_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The contents of the queue at one moment.
#[derive(PartialEq)]
pub struct QueueSnapshot {
    /// The ticket reveals a claim that arrived, blocked a waiter, and left between two polls.
    pub last_ticket: u64,
    pub claims: Vec<Claim>,
}

struct State {
    /// The number of times that the waiters have been notified.
    generation: u64,
    last_poll: Option<Poll>,
}

struct Poll {
    time: Instant,
    snapshot: QueueSnapshot,
}

static STATE: Mutex<State> = Mutex::new(State {
    generation: 0,
    last_poll: None,
});
static NOTIFIED: Condvar = Condvar::new();

/// Makes every waiter of this process look at the queue again.
pub fn notify_waiters() {
    lock_state().generation += 1;
    NOTIFIED.notify_all();
}

/// The number to pass to [`await_change`]. A waiter gets it before it reads the queue, so that it
/// cannot miss a change that happens between that reading and its sleep.
pub fn generation() -> u64 {
    lock_state().generation
}

/// Sleeps until the queue may differ from what it was when [`generation`] gave `seen_generation`.
pub fn await_change(seen_generation: u64, read_queue: impl Fn() -> QueueSnapshot) {
    let mut state = lock_state();
    while state.generation == seen_generation {
        (state, _) = NOTIFIED
            .wait_timeout(state, QUEUE_POLL_INTERVAL)
            .unwrap_or_else(PoisonError::into_inner);
        if state.generation == seen_generation && state.is_poll_due() {
            state.record_poll(read_queue());
        }
    }
}

impl State {
    fn is_poll_due(&self) -> bool {
        self.last_poll
            .as_ref()
            .is_none_or(|poll| poll.time.elapsed() >= QUEUE_POLL_INTERVAL)
    }

    /// Stores a snapshot, and notifies the waiters if it differs from the previous one.
    fn record_poll(&mut self, snapshot: QueueSnapshot) {
        let has_changed = self
            .last_poll
            .as_ref()
            .is_none_or(|poll| poll.snapshot != snapshot);
        if has_changed {
            self.generation += 1;
            NOTIFIED.notify_all();
        }
        self.last_poll = Some(Poll {
            time: Instant::now(),
            snapshot,
        });
    }
}

fn lock_state() -> MutexGuard<'static, State> {
    lock(&STATE)
}
