//! A call into the driver can block for seconds while a process ends, or for ever. So each is made on another thread.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use crate::host::clock::{self, Stopwatch};

/// An answer that has lain unread for longer than this says nothing about the present.
const OLDEST_ANSWER: Duration = Duration::from_secs(1);

/// Nobody waits for the thread's end.
pub fn ask<A: Send + 'static>(question: impl FnOnce() -> A + Send + 'static) -> Receiver<A> {
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || sender.send(question()).ok());
    answer
}

/// A call that has not returned, or whose answer has not been read. The answer comes with its age.
struct Open<A> {
    asked: Stopwatch,
    answer: Receiver<(A, Stopwatch)>,
}

type Slot<A> = Arc<Mutex<Option<Open<A>>>>;

/// Keeps one call open for each subject at most, so that a driver that hangs does not gather threads.
pub struct Questions<S, A>(Mutex<HashMap<S, Slot<A>>>);

impl<S, A> Default for Questions<S, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S: Eq + Hash, A: Send + 'static> Questions<S, A> {
    /// `None` if the call, or an earlier one that is still open, has taken longer than the limit.
    pub fn answer(
        &self,
        subject: S,
        limit: Duration,
        question: impl FnOnce() -> A + Send + 'static,
    ) -> Option<A> {
        let slot = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(subject)
            .or_default()
            .clone();
        let mut open = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((answer, age)) = open.as_ref().and_then(|open| open.answer.try_recv().ok()) {
            *open = None;
            if age.elapsed() < OLDEST_ANSWER {
                return Some(answer);
            }
        }
        let call = open.get_or_insert_with(|| Open {
            asked: Stopwatch::start(),
            answer: ask(move || (question(), Stopwatch::start())),
        });
        let (answer, _) =
            clock::receive(&call.answer, limit.saturating_sub(call.asked.elapsed())).ok()?;
        *open = None;
        Some(answer)
    }
}
