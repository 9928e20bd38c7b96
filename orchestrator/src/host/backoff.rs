//! Pauses for polling: short at first, since most waits are, then growing to a limit.

use std::time::Duration;

pub struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Backoff {
    pub fn up_to(limit: Duration) -> Self {
        Self {
            next: Duration::from_millis(2),
            limit,
        }
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = pause.mul_f32(1.1).min(self.limit);
        pause
    }

    pub fn sleep(&mut self) {
        std::thread::sleep(self.pause());
    }
}
