//! The time that timeouts count: it stands still while this process is suspended.
//!
//! After Ctrl-Z, Slurm's `suspend` or a paused container, every deadline would otherwise have passed before the
//! results that came in meanwhile have been read.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A thread reads the clock this often.
const HEARTBEAT: Duration = Duration::from_millis(200);
/// So a longer gap between two readings is a suspension.
const LONGEST_GAP: Duration = Duration::from_millis(700);

struct Clock {
    last_read: Instant,
    awake: Duration,
}

static CLOCK: LazyLock<Mutex<Clock>> = LazyLock::new(|| {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(HEARTBEAT);
            awake_time();
        }
    });
    Mutex::new(Clock {
        last_read: Instant::now(),
        awake: Duration::ZERO,
    })
});

fn awake_time() -> Duration {
    let mut clock = CLOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    let gap = now - std::mem::replace(&mut clock.last_read, now);
    if gap <= LONGEST_GAP {
        clock.awake += gap;
    }
    clock.awake
}

#[derive(Clone, Copy, Debug)]
pub struct Stopwatch(Duration);

impl Stopwatch {
    pub fn start() -> Self {
        Self(awake_time())
    }

    pub fn elapsed(self) -> Duration {
        awake_time() - self.0
    }
}

/// `recv_timeout` by this clock.
pub fn receive<T>(inbox: &Receiver<T>, limit: Duration) -> Result<T, RecvTimeoutError> {
    let stopwatch = Stopwatch::start();
    loop {
        match inbox.recv_timeout(limit.saturating_sub(stopwatch.elapsed())) {
            Err(RecvTimeoutError::Timeout) if stopwatch.elapsed() < limit => {}
            received => return received,
        }
    }
}
