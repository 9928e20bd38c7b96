//! Holds a test back, and tells ci-run so, which stops the test's timeout meanwhile.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::runners::native::Control;
use crate::runners::protocol::Reply;

/// A shorter wait is not announced, or a group of quick tests would fill the journal.
const BRIEF: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub struct Waiting<'c> {
    control: Option<&'c mut Control>,
    /// What ci-run was last told that the test waits for.
    announced: Option<String>,
}

impl<'c> Waiting<'c> {
    pub fn new(control: &'c mut Control) -> Self {
        Self {
            control: Some(control),
            announced: None,
        }
    }

    /// For a wait outside any test.
    pub fn unannounced() -> Self {
        Self {
            control: None,
            announced: None,
        }
    }

    /// `reason` is the words after "waiting for".
    pub fn announce(&mut self, reason: &str) -> io::Result<()> {
        if let Some(control) = &mut self.control
            && self.announced.as_deref() != Some(reason)
        {
            control.send(&Reply::Waiting {
                reason: reason.to_owned(),
            })?;
            self.announced = Some(reason.to_owned());
        }
        Ok(())
    }

    /// Starts the test's timeout anew, if a wait has stopped it.
    pub fn end(&mut self) -> io::Result<()> {
        match (&mut self.control, self.announced.take()) {
            (Some(control), Some(_)) => control.send(&Reply::Began),
            _ => Ok(()),
        }
    }

    pub fn until(
        &mut self,
        reason: &str,
        mut is_ready: impl FnMut() -> io::Result<bool>,
    ) -> io::Result<()> {
        let began = Instant::now();
        while !is_ready()? {
            if began.elapsed() >= BRIEF {
                self.announce(reason)?;
            }
            // Pauses grow with the wait, so they add only a little to it.
            std::thread::sleep(LONGEST_PAUSE.min(began.elapsed() / 8));
        }
        Ok(())
    }

    /// The lock lasts until the file is dropped or this process dies.
    pub fn lock(&mut self, path: &Path, reason: &str) -> io::Result<File> {
        let file = lock_file(path)?;
        self.until(reason, || try_lock(&file))?;
        Ok(file)
    }
}

/// Opens a file that is only there to be locked.
pub fn lock_file(path: &Path) -> io::Result<File> {
    let open = || File::options().create(true).append(true).open(path);
    open().or_else(|_| {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        open()
    })
}

/// Whether the file was free, and so is now ours.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}
