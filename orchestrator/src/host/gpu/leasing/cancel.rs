//! Cancels a wait for a lease.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};

use super::wakeup;
use crate::host::mutex::lock;

/// A token that interrupts a wait for a lease, from any thread. Its clones share one state.
#[derive(Clone, Default)]
pub struct Cancel(Arc<State>);

#[derive(Default)]
struct State {
    is_cancelled: AtomicBool,
    threads_to_unpark: Mutex<Vec<Thread>>,
}

impl Cancel {
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::SeqCst);
        // The waiter is either parked in a local queue, or waiting for the shared queue to change.
        for thread in self.threads_to_unpark().iter() {
            thread.unpark();
        }
        wakeup::notify_waiters();
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::SeqCst)
    }

    /// Registers the calling thread, so that a cancellation unparks it.
    pub(super) fn unpark_this_thread_on_cancel(&self) {
        self.threads_to_unpark().push(thread::current());
    }

    fn threads_to_unpark(&self) -> MutexGuard<'_, Vec<Thread>> {
        let threads = &self.0.threads_to_unpark;
        lock(threads)
    }
}
