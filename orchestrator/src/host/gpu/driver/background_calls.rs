//! Calls the driver on background threads, so that the caller can time out.
//!
//! A call into the driver can block for seconds while a process exits, or forever.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::host::clock::{self, Stopwatch};
use crate::host::mutex::lock;

/// A result that has been left unread for this long is stale, and is discarded.
const MAX_RESULT_AGE: Duration = Duration::from_secs(1);

/// Runs `call` on a thread that is never joined, and returns the channel for its result.
pub fn spawn_call<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(call()).ok());
    receiver
}

/// Allows one pending call for each key, so that threads do not pile up while the driver hangs.
pub struct BackgroundCalls<K, T> {
    slots: Mutex<HashMap<K, Slot<T>>>,
}

/// Each key has its own lock, so that a wait for one device does not block calls about another.
type Slot<T> = Arc<Mutex<Option<PendingCall<T>>>>;

/// A call that has not returned, or whose result has not been read.
struct PendingCall<T> {
    started: Stopwatch,
    receiver: Receiver<FinishedCall<T>>,
}

struct FinishedCall<T> {
    result: T,
    finished: Stopwatch,
}

impl<K, T> Default for BackgroundCalls<K, T> {
    fn default() -> Self {
        Self {
            slots: Mutex::default(),
        }
    }
}

impl<K: Eq + Hash, T: Send + 'static> BackgroundCalls<K, T> {
    /// Returns the result of the pending call for this key, or starts `call` if none is pending.
    ///
    /// Returns `None` once that call has taken longer than `timeout`, counted from its own start.
    pub fn call(
        &self,
        key: K,
        timeout: Duration,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let slot = self.slot(key);
        let mut slot = lock(&slot);

        if let Some(pending) = slot.as_ref()
            && let Ok(earlier_call) = pending.receiver.try_recv()
        {
            *slot = None;
            if earlier_call.finished.elapsed() < MAX_RESULT_AGE {
                return Some(earlier_call.result);
            }
        }

        let pending = slot.get_or_insert_with(|| PendingCall::start(call));
        let time_left = timeout.saturating_sub(pending.started.elapsed());
        let finished_call = clock::recv_timeout(&pending.receiver, time_left).ok()?;
        *slot = None;
        Some(finished_call.result)
    }

    fn slot(&self, key: K) -> Slot<T> {
        let mut slots = lock(&self.slots);
        slots.entry(key).or_default().clone()
    }
}

impl<T: Send + 'static> PendingCall<T> {
    fn start(call: impl FnOnce() -> T + Send + 'static) -> Self {
        let started = Stopwatch::start();
        let receiver = spawn_call(move || {
            let result = call();
            let finished = Stopwatch::start();
            FinishedCall { result, finished }
        });
        Self { started, receiver }
    }
}
