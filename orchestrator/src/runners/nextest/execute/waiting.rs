//! Waits for something that a test needs, and tells ci-run to pause the test's timeout meanwhile.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::lock_files::{open_lock_file, try_lock};
use crate::runners::builtin_worker::Control;
use crate::runners::protocol::Reply;

/// A shorter wait is not announced, or a test group of quick tests would fill the journal.
const ANNOUNCE_AFTER: Duration = Duration::from_millis(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Does the waiting for one test. Each `reason` completes the phrase "waiting for ...".
pub struct Waiter<'a> {
    control: Option<&'a mut Control>,
    /// The reason that was last sent to ci-run, until the wait ends.
    announced_reason: Option<String>,
}

impl<'a> Waiter<'a> {
    pub fn new(control: &'a mut Control) -> Self {
        Self {
            control: Some(control),
            announced_reason: None,
        }
    }

    /// A waiter that tells ci-run nothing, for use when no test is running.
    pub fn silent() -> Self {
        Self {
            control: None,
            announced_reason: None,
        }
    }

    /// Tells ci-run that the test is waiting, unless it already has this reason.
    pub fn announce(&mut self, reason: &str) -> io::Result<()> {
        if let Some(control) = &mut self.control
            && self.announced_reason.as_deref() != Some(reason)
        {
            control.send(&Reply::Waiting {
                reason: reason.to_owned(),
            })?;
            self.announced_reason = Some(reason.to_owned());
        }
        Ok(())
    }

    /// Restarts the test's timeout, if an announced wait has paused it.
    pub fn end_wait(&mut self) -> io::Result<()> {
        let was_announced = self.announced_reason.take().is_some();
        if was_announced && let Some(control) = &mut self.control {
            control.send(&Reply::Began)?;
        }
        Ok(())
    }

    /// Polls `is_ready` until it returns true.
    pub fn wait_until(
        &mut self,
        reason: &str,
        mut is_ready: impl FnMut() -> io::Result<bool>,
    ) -> io::Result<()> {
        let began = Instant::now();
        while !is_ready()? {
            if began.elapsed() >= ANNOUNCE_AFTER {
                self.announce(reason)?;
            }
            // The interval grows with the wait, so that polling lengthens any wait only slightly.
            std::thread::sleep(MAX_POLL_INTERVAL.min(began.elapsed() / 8));
        }
        Ok(())
    }

    /// Waits for an exclusive lock on a file, and returns the file that holds the lock.
    pub fn lock(&mut self, path: &Path, reason: &str) -> io::Result<File> {
        let file = open_lock_file(path)?;
        self.wait_until(reason, || try_lock(&file))?;
        Ok(file)
    }
}
