//! Copies a process tree's output to a log file, with secrets masked.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::ioctl_fionread;

use super::spec::TreeSpec;
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::locks::lease_handle::LeaseHandle;
use crate::host::mutex;
use crate::host::secrets::{self, MaskedStream};

/// A tree's log file. A thread copies the output to it, until the tree has closed its output.
///
/// A failed write is no error here: on a full disk the journal fails too, and that stops the run.
#[derive(Clone)]
pub struct Log(Arc<Mutex<Copier>>);

type OutputListener = Box<dyn FnMut(&[u8]) + Send>;

/// The pipe is only read under the lock. That keeps the output in order, and no other thread can
/// take the bytes that a reader has counted, which would make its read block.
struct Copier {
    pipe: PipeReader,
    masker: MaskedStream,
    file: File,
    on_output: OutputListener,
}

impl Log {
    /// Changes `spec` so that the tree's stdout and stderr are appended to the file at `path`.
    ///
    /// `on_output` receives the output before it is masked.
    pub fn attach(
        spec: &mut TreeSpec,
        path: &Path,
        on_output: impl FnMut(&[u8]) + Send + 'static,
    ) -> Result<Self> {
        Self::try_attach(spec, path, Box::new(on_output))
            .or_machine_fault(|| format!("open {}", path.display()))
    }

    fn try_attach(spec: &mut TreeSpec, path: &Path, on_output: OutputListener) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        let (pipe, writer) = io::pipe()?;
        spec.stdout = writer.try_clone()?.into();
        spec.stderr = writer.into();

        // The keeper keeps a read end open, as it does a lease. If ci-run is killed, that saves the
        // tree from dying of SIGPIPE while it cleans up.
        let pipe_for_keeper = File::from(OwnedFd::from(pipe.try_clone()?));
        spec.lease_handles
            .push(LeaseHandle::from_files(vec![pipe_for_keeper]));

        // The thread polls a copy of its own, so that it does not hold the lock while it waits.
        let pipe_to_poll = pipe.try_clone()?;
        let log = Self(Arc::new(Mutex::new(Copier {
            pipe,
            masker: secrets::masked_stream(),
            file,
            on_output,
        })));
        let log_for_thread = log.clone();
        std::thread::Builder::new()
            .name("log".into())
            .spawn(move || log_for_thread.copy_until_closed(&pipe_to_poll))?;
        Ok(log)
    }

    /// Brings the file up to date with all that the tree has written so far.
    pub fn sync(&self) {
        let mut copier = mutex::lock(&self.0);
        // Only the bytes that are in the pipe now are read. Otherwise, a tree that never stops
        // printing would block the caller for ever.
        let available = ioctl_fionread(&copier.pipe).unwrap_or(0);
        let mut output = vec![0; available as usize];
        if copier.pipe.read_exact(&mut output).is_err() {
            return;
        }
        (copier.on_output)(&output);
        let masked = copier.masker.push(&output);
        copier.file.write_all(&masked).or_log("write to a log");
    }

    /// Like [`Self::sync`], but also writes the bytes that were held back as the possible start of
    /// a secret. Call this once the tree is gone.
    pub fn finish(&self) {
        self.sync();
        let mut copier = mutex::lock(&self.0);
        let held_back = copier.masker.finish();
        copier.file.write_all(&held_back).or_log("write to a log");
    }

    /// Appends a message from ci-run itself, after the output so far.
    pub fn append_line(&self, line: &str) {
        self.sync();
        let mut copier = mutex::lock(&self.0);
        writeln!(copier.file, "{line}").or_log("write to a log");
    }

    fn copy_until_closed(&self, pipe: &PipeReader) {
        loop {
            let mut watched = [PollFd::new(pipe, PollFlags::IN)];
            let polled = poll(&mut watched, None);
            let all_writers_closed =
                polled.is_ok() && watched[0].revents().contains(PollFlags::HUP);
            if all_writers_closed {
                self.finish();
                return;
            }
            self.sync();
        }
    }
}
