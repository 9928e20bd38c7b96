//! Follows a runner's process with blocking calls, outside the event loop of a run.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::diagnose::GRACE;
use super::process::{ProcessEvent, RunnerProcess};
use crate::error::Result;
use crate::host::{clock, signals};
use crate::runners::protocol::Order;

pub enum Message {
    Event(Box<ProcessEvent>),
    /// ci-run itself has received this signal.
    Signal(i32),
}

/// A runner's process that has a queue of its own for its events: a lister, a controller, or a
/// worker that started before the plan was made.
///
/// Dropping it kills the process, and waits until all its descendants are gone too.
pub struct StandaloneProcess {
    /// `None` once the process has been handed over.
    handle: Option<RunnerProcess>,
    inbox: Receiver<Message>,
    is_gone: bool,
    /// Events that were taken from the inbox, and that the next owner must receive too.
    saved_events: Vec<ProcessEvent>,
}

impl StandaloneProcess {
    /// `start_process` must start the process with the listener that it is given.
    pub fn start(
        start_process: impl FnOnce(Box<dyn Fn(ProcessEvent) + Send>) -> Result<RunnerProcess>,
    ) -> Result<Self> {
        let (sender, inbox) = mpsc::channel();
        let on_signal = sender.clone();
        signals::listen(move |number| on_signal.send(Message::Signal(number)).is_ok())?;
        let handle = start_process(Box::new(move |event| {
            sender.send(Message::Event(Box::new(event))).ok();
        }))?;
        Ok(Self {
            handle: Some(handle),
            inbox,
            is_gone: false,
            saved_events: Vec::new(),
        })
    }

    pub fn handle(&self) -> &RunnerProcess {
        self.handle
            .as_ref()
            .expect("only `hand_over` takes the handle, and it consumes `self`")
    }

    /// Returns the next message, or `None` if none comes in time.
    pub fn receive(&mut self, timeout: Duration) -> Option<Message> {
        let message = clock::recv_timeout(&self.inbox, timeout).ok()?;
        if let Message::Event(event) = &message
            && matches!(**event, ProcessEvent::Gone(..))
        {
            self.is_gone = true;
        }
        Some(message)
    }

    /// Keeps an event that has been received, so that [`Self::hand_over`] delivers it again.
    pub fn save_for_next_owner(&mut self, event: ProcessEvent) {
        self.saved_events.push(event);
    }

    /// Gives the process to a new owner. The listener first receives the saved events, and then
    /// those that are still in the queue.
    pub fn hand_over(mut self, listener: impl Fn(ProcessEvent) + Send + 'static) -> RunnerProcess {
        let handle = self.handle.take().expect("nothing else takes the handle");
        let saved = std::mem::take(&mut self.saved_events);
        // The queue must be read lazily, under the listener's lock, or an event could be lost.
        let queued = self.inbox.try_iter().filter_map(|message| match message {
            Message::Event(event) => Some(*event),
            Message::Signal(_) => None,
        });
        handle.replace_listener(saved.into_iter().chain(queued), listener);
        handle
    }

    /// Asks the process to exit. Unlike a signal, this lets the runner end its session properly.
    pub fn ask_to_finish(&self) {
        self.handle().send(&Order::Finish);
    }

    /// Starts to kill the process and its descendants, and returns at once.
    pub fn kill(&self) {
        self.handle().tree.stop(GRACE);
    }

    /// Returns when the process is gone, at the deadline, or when ci-run receives a signal.
    pub fn wait_for_exit(&mut self, deadline: Instant) {
        while !self.is_gone {
            match self.receive(deadline.saturating_duration_since(Instant::now())) {
                Some(Message::Event(_)) => {}
                Some(Message::Signal(_)) | None => return,
            }
        }
    }
}

impl Drop for StandaloneProcess {
    fn drop(&mut self) {
        let was_handed_over = self.handle.is_none();
        if was_handed_over {
            return;
        }
        self.kill();
        while !self.is_gone {
            if self.receive(Duration::MAX).is_none() {
                break;
            }
        }
    }
}
