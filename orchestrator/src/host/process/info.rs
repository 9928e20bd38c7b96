//! Describes a process for reports, and tells in which order processes started.

use std::time::Duration;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

/// A process, as it is shown to the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub command: String,
    /// When the process started. For a leak, this is when its oldest leaked ancestor started.
    pub origin: StartTime,
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (pid {})", self.command, self.pid)
    }
}

/// When a process started, precisely enough to put processes in order.
///
/// The kernel's clock ticks only every 10 ms. Pids are given out in rising order, so they decide
/// within a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StartTime {
    /// The clock ticks since boot.
    pub tick: u64,
    pub pid: i32,
}

impl StartTime {
    /// A value that is less than the start time of every process that starts from now on.
    pub fn now() -> Self {
        let uptime_ms = time_since_boot().as_millis() as u64;
        Self {
            tick: uptime_ms * procfs::ticks_per_second() / 1000,
            pid: newest_pid().unwrap_or(0),
        }
    }
}

fn time_since_boot() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid to write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The pid that the kernel gave out last, which is the last field of `/proc/loadavg`.
fn newest_pid() -> Option<i32> {
    let load_average = fs::read_to_string("/proc/loadavg").ok()?;
    load_average.split_whitespace().last()?.parse().ok()
}
