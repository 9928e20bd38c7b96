//! Exponential backoff for polling loops.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const GROWTH_FACTOR: f32 = 1.1;

/// A series of pauses. They start short, because most waits are short, and grow to a limit.
pub struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Backoff {
    pub fn up_to(limit: Duration) -> Self {
        Self {
            next: FIRST_PAUSE,
            limit,
        }
    }

    /// Returns the next pause, for a caller that waits in its own way.
    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = pause.mul_f32(GROWTH_FACTOR).min(self.limit);
        pause
    }

    pub fn sleep(&mut self) {
        std::thread::sleep(self.pause());
    }
}
