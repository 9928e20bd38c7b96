//! Enforces a time limit on a process group.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::host::clock::Stopwatch;

/// How long a process group may run.
#[derive(Clone, Copy)]
pub struct TimeLimit {
    /// The time from the start until SIGTERM.
    pub after: Duration,
    /// The time from SIGTERM until SIGKILL. If it is zero, only SIGKILL is sent.
    pub grace: Duration,
}

/// Signals a process group when its [`TimeLimit`] passes. The owner must keep calling
/// [`Self::enforce`].
pub struct Timer {
    leader: Pid,
    stopwatch: Stopwatch,
    /// The limit, or `None` if there is none or SIGKILL has been sent.
    limit: Option<TimeLimit>,
    /// Whether the limit has passed, and the first signal has been sent.
    pub expired: bool,
}

impl Timer {
    /// Starts the timer for the process group that `leader` leads.
    pub fn new(leader: Pid, limit: Option<TimeLimit>) -> Self {
        Self {
            leader,
            stopwatch: Stopwatch::start(),
            limit,
            expired: false,
        }
    }

    /// Sends the signal that is due, if any, and returns how long to wait before the next call.
    ///
    /// The leader must not have been reaped, or its pid could name another process group.
    pub fn enforce(&mut self) -> Duration {
        let Some(limit) = self.limit else {
            return Duration::MAX;
        };
        let next_signal_at = if self.expired {
            limit.after.saturating_add(limit.grace)
        } else {
            limit.after
        };
        let time_left = next_signal_at.saturating_sub(self.stopwatch.elapsed());
        if !time_left.is_zero() {
            return time_left;
        }

        if self.expired || limit.grace.is_zero() {
            self.signal_group(Signal::KILL);
            self.limit = None;
        } else {
            self.signal_group(Signal::TERM);
        }
        self.expired = true;
        limit.grace
    }

    fn signal_group(&self, signal: Signal) {
        // This fails only if the group has just exited, or belongs to another user, as under sudo.
        let _ = kill_process_group(self.leader, signal);
    }
}
