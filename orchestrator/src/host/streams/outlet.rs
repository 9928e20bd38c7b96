//! A stream with a queue in front of it, and a thread that does the writing.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::host::signals;

/// How much may wait for a reader. The journals and logs have what is dropped beyond that.
const MOST_QUEUED_BYTES: usize = 32 << 20;
/// Written at a time, so that a slow reader can be told from one that has stopped.
const STEP_BYTES: usize = 16 << 10;
/// How long a process that has been told to end waits for a reader that takes nothing.
const PATIENCE: Duration = Duration::from_secs(1);

static MUST_END: AtomicBool = AtomicBool::new(false);

/// For a run that is out of time. After a signal this holds by itself.
pub fn stop_waiting_for_readers() {
    MUST_END.store(true, Ordering::Relaxed);
}

pub struct Outlet {
    stream: BorrowedFd<'static>,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// It keeps what is being written until that is through.
    queue: VecDeque<u8>,
    dropped_bytes: usize,
    has_thread: bool,
    /// When the write that is under way began.
    writing_since: Option<Instant>,
    error: Option<io::Error>,
}

impl Outlet {
    pub const fn new(stream: BorrowedFd<'static>) -> Self {
        let state = State {
            queue: VecDeque::new(),
            dropped_bytes: 0,
            has_thread: false,
            writing_since: None,
            error: None,
        };
        Self {
            stream,
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    pub fn send(&'static self, bytes: Vec<u8>) {
        let mut state = self.lock();
        state.queue.extend(bytes);
        if !state.has_thread {
            match std::thread::Builder::new()
                .name("console".into())
                .spawn(|| self.write_forever())
            {
                Ok(_) => state.has_thread = true,
                // With no thread to spare, the message that says so must still get out.
                Err(_) => {
                    state.error = self
                        .write_all(&Vec::from(std::mem::take(&mut state.queue)))
                        .err()
                }
            }
        }
        self.changed.notify_all();
    }

    /// Drops the bytes if too many are waiting.
    pub fn send_or_drop(&'static self, bytes: &[u8]) {
        let mut state = self.lock();
        if state.queue.len() > MOST_QUEUED_BYTES {
            state.dropped_bytes += bytes.len();
            return;
        }
        drop(state);
        self.send(bytes.to_vec());
    }

    /// Waits until all is written, and returns the first failure since the last call.
    pub fn drain(&self) -> io::Result<()> {
        let mut state = self.lock();
        while !state.queue.is_empty() {
            let must_end = signals::has_come() || MUST_END.load(Ordering::Relaxed);
            if must_end
                && state
                    .writing_since
                    .is_some_and(|since| since.elapsed() > PATIENCE)
            {
                return Err(io::Error::new(ErrorKind::TimedOut, "nobody reads it"));
            }
            state = self
                .changed
                .wait_timeout(state, PATIENCE / 10)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        state.error.take().map_or(Ok(()), Err)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_forever(&self) {
        loop {
            let waiting = self
                .changed
                .wait_while(self.lock(), |state| state.queue.is_empty());
            let mut state = waiting.unwrap_or_else(PoisonError::into_inner);
            let (front, _) = state.queue.as_slices();
            let step = front[..front.len().min(STEP_BYTES)].to_vec();
            state.writing_since = Some(Instant::now());
            drop(state);
            let written = self.write_all(&step);

            let mut state = self.lock();
            state.writing_since = None;
            state.queue.drain(..step.len());
            if let Err(cause) = written {
                state.error.get_or_insert(cause);
            }
            if state.dropped_bytes > 0 && state.queue.len() <= MOST_QUEUED_BYTES {
                let count = std::mem::take(&mut state.dropped_bytes);
                state.queue.extend(
                    format!("\n[ci-run] {count} bytes are left out: they were not read in time\n")
                        .bytes(),
                );
            }
            self.changed.notify_all();
        }
    }

    fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match rustix::io::write(self.stream, bytes) {
                Ok(count) => bytes = &bytes[count..],
                // Another process that shares the stream may have made it non-blocking.
                Err(Errno::AGAIN) => {
                    _ = poll(&mut [PollFd::new(&self.stream, PollFlags::OUT)], None)
                }
                Err(Errno::INTR) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(())
    }
}
