//! The state that the owner of a runner's process shares with the thread that reads from it.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::event::ProcessEvent;
use crate::host::debug_log::OrLog;
use crate::host::mutex::lock;
use crate::runners::protocol::Order;

/// Anything shorter than this fits into the socket's buffer, so that writing it does not block.
const LONG_WRITE_BYTES: usize = 1 << 15;

pub type Listener = Box<dyn Fn(ProcessEvent) + Send>;

/// Sends orders to the process, and its events to the listener.
pub struct Connection {
    outbox: Mutex<Outbox>,
    listener: Mutex<Listener>,
    ignores_replies: AtomicBool,
    was_told_to_finish: AtomicBool,
    opened_at: Instant,
    /// How long the process took to start and collect.
    startup_time: Mutex<Duration>,
}

enum Outbox {
    /// The process has not connected yet, so these lines wait for it.
    Pending(Vec<u8>),
    Connected(Arc<UnixStream>),
}

impl Connection {
    pub fn new(first_order: &Order, listener: Listener) -> Self {
        Self {
            outbox: Mutex::new(Outbox::Pending(to_line(first_order))),
            listener: Mutex::new(listener),
            ignores_replies: AtomicBool::new(false),
            was_told_to_finish: AtomicBool::new(false),
            opened_at: Instant::now(),
            startup_time: Mutex::default(),
        }
    }

    pub fn send(&self, order: &Order) {
        if matches!(order, Order::Finish) {
            self.was_told_to_finish.store(true, Ordering::Relaxed);
        }
        match &mut *lock(&self.outbox) {
            Outbox::Pending(lines) => lines.extend(to_line(order)),
            Outbox::Connected(stream) => write_without_blocking(stream, to_line(order)),
        }
    }

    /// Sends the orders that have waited for the process to connect.
    pub fn attach(&self, stream: &Arc<UnixStream>) {
        let mut outbox = lock(&self.outbox);
        let previous = std::mem::replace(&mut *outbox, Outbox::Connected(stream.clone()));
        if let Outbox::Pending(lines) = previous {
            write_without_blocking(stream, lines);
        }
    }

    pub fn notify(&self, event: ProcessEvent) {
        lock(&self.listener)(event);
    }

    /// The new listener first receives `backlog`. That is read under the lock, so no event can
    /// reach the old listener afterwards, or overtake the backlog.
    pub fn replace_listener(
        &self,
        backlog: impl Iterator<Item = ProcessEvent>,
        listener: Listener,
    ) {
        let mut current = lock(&self.listener);
        for event in backlog {
            listener(event);
        }
        *current = listener;
    }

    pub fn ignore_replies(&self) {
        self.ignores_replies.store(true, Ordering::Relaxed);
    }

    pub fn ignores_replies(&self) -> bool {
        self.ignores_replies.load(Ordering::Relaxed)
    }

    /// Whether the process has been told to exit, or is being killed for a hang.
    pub fn expects_exit(&self) -> bool {
        self.was_told_to_finish.load(Ordering::Relaxed) || self.ignores_replies()
    }

    pub fn record_startup_time(&self) {
        *lock(&self.startup_time) = self.opened_at.elapsed();
    }

    pub fn startup_time(&self) -> Duration {
        *lock(&self.startup_time)
    }
}

fn to_line(order: &Order) -> Vec<u8> {
    let mut line = serde_json::to_vec(order).unwrap_or_default();
    line.push(b'\n');
    line
}

/// A long write gets a thread of its own, so that a worker which hangs cannot block the caller.
fn write_without_blocking(stream: &Arc<UnixStream>, lines: Vec<u8>) {
    if lines.len() < LONG_WRITE_BYTES {
        write(stream, &lines);
    } else {
        let stream = stream.clone();
        std::thread::spawn(move || write(&stream, &lines));
    }
}

/// A failed write needs no handling: the process is dying, and its `Gone` event will report that.
fn write(mut stream: &UnixStream, lines: &[u8]) {
    stream.write_all(lines).or_log("send an order to a runner");
}
