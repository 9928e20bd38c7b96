//! The clock for timeouts, which does not advance while this process is suspended.
//!
//! With an ordinary clock, every deadline would have passed after Ctrl-Z, Slurm's `suspend` or a
//! paused container, before ci-run had read the results that arrived in the meantime.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use super::mutex;

/// A background thread reads the clock this often.
const HEARTBEAT: Duration = Duration::from_millis(200);
/// A longer gap than this between two readings means that the process was suspended.
const LONGEST_GAP: Duration = Duration::from_millis(700);

struct Clock {
    last_read: Instant,
    /// The time since the clock's first use, without the suspensions.
    awake: Duration,
}

static CLOCK: LazyLock<Mutex<Clock>> = LazyLock::new(|| {
    std::thread::spawn(read_clock_forever);
    Mutex::new(Clock {
        last_read: Instant::now(),
        awake: Duration::ZERO,
    })
});

fn read_clock_forever() {
    loop {
        std::thread::sleep(HEARTBEAT);
        awake_time();
    }
}

fn awake_time() -> Duration {
    let mut clock = mutex::lock(&CLOCK);
    let now = Instant::now();
    let gap = now - clock.last_read;
    clock.last_read = now;
    if gap <= LONGEST_GAP {
        clock.awake += gap;
    }
    clock.awake
}

/// Measures elapsed time, without the time for which this process was suspended.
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

/// Like [`Receiver::recv_timeout`], but a suspension does not count towards the timeout.
pub fn recv_timeout<T>(receiver: &Receiver<T>, timeout: Duration) -> Result<T, RecvTimeoutError> {
    let stopwatch = Stopwatch::start();
    loop {
        let time_left = timeout.saturating_sub(stopwatch.elapsed());
        match receiver.recv_timeout(time_left) {
            Err(RecvTimeoutError::Timeout) if stopwatch.elapsed() < timeout => continue,
            received => return received,
        }
    }
}

/// The day by which waivers expire. It is the same in every time zone.
pub fn today_in_utc() -> jiff::civil::Date {
    jiff::tz::TimeZone::UTC
        .to_datetime(jiff::Timestamp::now())
        .date()
}
