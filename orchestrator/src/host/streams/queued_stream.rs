//! An output stream with a queue in front of it, and a thread that writes from the queue.
//!
//! The debug log is written through this file, so logging from here could deadlock.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::host::{mutex, signals};

/// Output is dropped while more than this is queued. The journals and logs still have all of it.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// The most that is written at a time. Small writes tell a slow reader from one that has stopped.
const CHUNK_BYTES: usize = 16 << 10;
/// How long a process that must exit waits for a reader that reads nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

static MUST_EXIT: AtomicBool = AtomicBool::new(false);

/// Makes flushes give up on a reader that has stalled. Call this when a run is out of time. A
/// cancelling signal has the same effect without a call.
pub fn stop_waiting_for_readers() {
    MUST_EXIT.store(true, Ordering::Relaxed);
}

/// Stdout or stderr, with the bytes that wait to be written to it.
pub struct QueuedStream {
    stream: BorrowedFd<'static>,
    state: Mutex<State>,
    queue_changed: Condvar,
}

struct State {
    /// A chunk stays in the queue until its write returns, so an empty queue means all is written.
    queue: VecDeque<u8>,
    /// How many bytes were dropped since the reader was last told so.
    dropped_bytes: usize,
    has_writer_thread: bool,
    /// When the write that is in progress began.
    writing_since: Option<Instant>,
    /// The write error that the next flush returns.
    error: Option<io::Error>,
}

impl QueuedStream {
    pub const fn new(stream: BorrowedFd<'static>) -> Self {
        let state = State {
            queue: VecDeque::new(),
            dropped_bytes: 0,
            has_writer_thread: false,
            writing_since: None,
            error: None,
        };
        Self {
            stream,
            state: Mutex::new(state),
            queue_changed: Condvar::new(),
        }
    }

    pub fn enqueue(&'static self, bytes: &[u8]) {
        let mut state = mutex::lock(&self.state);
        state.queue.extend(bytes);
        if !state.has_writer_thread {
            self.start_writer_thread(&mut state);
        }
        self.queue_changed.notify_all();
    }

    /// Like [`Self::enqueue`], but drops the bytes if the queue is full.
    pub fn enqueue_unless_full(&'static self, bytes: &[u8]) {
        let mut state = mutex::lock(&self.state);
        if state.queue.len() > MAX_QUEUED_BYTES {
            state.dropped_bytes += bytes.len();
            return;
        }
        drop(state);
        self.enqueue(bytes);
    }

    pub fn queued_bytes(&self) -> usize {
        mutex::lock(&self.state).queue.len()
    }

    /// Waits until the queue is written, and returns the first write error since the last flush.
    pub fn flush(&self) -> io::Result<()> {
        let mut state = mutex::lock(&self.state);
        while !state.queue.is_empty() {
            let must_exit = signals::was_received() || MUST_EXIT.load(Ordering::Relaxed);
            if must_exit && state.reader_has_stalled() {
                return Err(io::Error::new(ErrorKind::TimedOut, "nobody reads it"));
            }
            // Neither a signal nor a stall notifies the condition variable, so the wait is short.
            let woken = self.queue_changed.wait_timeout(state, STALL_TIMEOUT / 10);
            (state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
        match state.error.take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    fn start_writer_thread(&'static self, state: &mut State) {
        let spawned = std::thread::Builder::new()
            .name("console".into())
            .spawn(|| self.write_forever());
        if spawned.is_ok() {
            state.has_writer_thread = true;
            return;
        }
        // When the machine is out of threads, the message that reports this must still be written.
        let queued = Vec::from(std::mem::take(&mut state.queue));
        state.error = self.write_all(&queued).err();
    }

    fn write_forever(&self) {
        loop {
            let chunk = self.begin_write();
            // The lock is not held here, so a write that blocks does not block other threads.
            let written = self.write_all(&chunk);
            self.finish_write(chunk.len(), written);
        }
    }

    /// Waits until something is queued, and returns a copy of the first chunk.
    fn begin_write(&self) -> Vec<u8> {
        let state = mutex::lock(&self.state);
        let mut state = self
            .queue_changed
            .wait_while(state, |state| state.queue.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        let (front, _) = state.queue.as_slices();
        let chunk = front[..front.len().min(CHUNK_BYTES)].to_vec();
        state.writing_since = Some(Instant::now());
        chunk
    }

    /// Removes a chunk from the queue, whether or not its write succeeded.
    fn finish_write(&self, chunk_length: usize, written: io::Result<()>) {
        let mut state = mutex::lock(&self.state);
        state.writing_since = None;
        state.queue.drain(..chunk_length);
        if let Err(cause) = written {
            state.error.get_or_insert(cause);
        }
        if state.dropped_bytes > 0 && state.queue.len() <= MAX_QUEUED_BYTES {
            let count = std::mem::take(&mut state.dropped_bytes);
            let notice =
                format!("\n[ci-run] {count} bytes are left out: they were not read in time\n");
            state.queue.extend(notice.bytes());
        }
        self.queue_changed.notify_all();
    }

    fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match rustix::io::write(self.stream, bytes) {
                Ok(count) => bytes = &bytes[count..],
                // Another process that shares the stream may have made it non-blocking.
                Err(Errno::AGAIN) => self.wait_until_writable(),
                Err(Errno::INTR) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(())
    }

    fn wait_until_writable(&self) {
        // If the poll fails, the caller simply tries its write again.
        let _ = poll(&mut [PollFd::new(&self.stream, PollFlags::OUT)], None);
    }
}

impl State {
    fn reader_has_stalled(&self) -> bool {
        self.writing_since
            .is_some_and(|since| since.elapsed() > STALL_TIMEOUT)
    }
}
