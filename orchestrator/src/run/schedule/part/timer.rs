//! The timer on something that may be slow or hang.

use std::time::Duration;

/// All three times count from the start of the run.
#[derive(Clone, Copy, PartialEq)]
pub struct Timer {
    pub started_at: Duration,
    pub deadline: Option<Duration>,
    /// When the console next says that the thing is slow.
    pub slow_notice_at: Option<Duration>,
}

impl Timer {
    pub fn wake_at(&self) -> Option<Duration> {
        earliest(self.deadline, self.slow_notice_at)
    }

    pub fn has_expired(&self, now: Duration) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    pub fn elapsed(&self, now: Duration) -> Duration {
        now - self.started_at
    }

    /// Brings the deadline forward, unless it is earlier already.
    pub fn expire_by(&mut self, deadline: Option<Duration>) {
        self.deadline = earliest(self.deadline, deadline);
    }

    pub fn disarm(&mut self) {
        self.deadline = None;
        self.slow_notice_at = None;
    }

    /// If a notice is due, schedules the next one and returns the elapsed time.
    pub fn take_slow_notice(
        &mut self,
        now: Duration,
        interval: Option<Duration>,
    ) -> Option<Duration> {
        if self.slow_notice_at? > now {
            return None;
        }
        self.slow_notice_at = now.checked_add(interval?);
        Some(self.elapsed(now))
    }
}

fn earliest(first: Option<Duration>, second: Option<Duration>) -> Option<Duration> {
    first.into_iter().chain(second).min()
}

/// Formats a duration for a message: in whole seconds, or in milliseconds if it is under a second.
pub fn format_duration(duration: Duration) -> humantime::FormattedDuration {
    let truncated = if duration < Duration::from_secs(1) {
        Duration::from_millis(duration.subsec_millis().into())
    } else {
        Duration::from_secs(duration.as_secs())
    };
    humantime::format_duration(truncated)
}
