//! A log file that takes a tree's output, with secrets masked.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, poll};

use super::tree::Spec;
use crate::error::{OrMachine, Result};
use crate::host::locks::folder::Hold;
use crate::host::secrets::{self, MaskedStream};

/// A thread copies the output as it comes, until the tree has closed it.
#[derive(Clone)]
pub struct Log(Arc<Mutex<Relay>>);

type OutputListener = Box<dyn FnMut(&[u8]) + Send>;

struct Relay {
    pipe: PipeReader,
    stream: MaskedStream,
    file: File,
    on_output: OutputListener,
}

impl Log {
    /// Appends both streams of the tree to the file. `on_output` sees them before they are masked.
    pub fn attach(
        spec: &mut Spec,
        path: &Path,
        on_output: impl FnMut(&[u8]) + Send + 'static,
    ) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let file = File::options().append(true).create(true).open(path)?;
            let (pipe, writer) = io::pipe()?;
            spec.stdout = writer.try_clone()?.into();
            spec.stderr = writer.into();
            // If ci-run is killed, the keeper's copy saves the tree from SIGPIPE while it cleans up.
            spec.holds
                .push(Hold::of(vec![OwnedFd::from(pipe.try_clone()?).into()]));
            let watched = pipe.try_clone()?;
            let relay = Relay {
                pipe,
                stream: secrets::stream(),
                file,
                on_output: Box::new(on_output),
            };
            let log = Self(Arc::new(Mutex::new(relay)));
            let copier = log.clone();
            std::thread::Builder::new()
                .name("log".into())
                .spawn(move || copier.follow(&watched))?;
            Ok(log)
        };
        open().or_machine(|| format!("open {}", path.display()))
    }

    /// Brings the file up to date with all that the tree has written so far.
    pub fn sync(&self) {
        let mut relay = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Only what is there now: a tree that never stops printing must not hold the caller up.
        let mut bytes = vec![0; rustix::io::ioctl_fionread(&relay.pipe).unwrap_or(0) as usize];
        if relay.pipe.read_exact(&mut bytes).is_ok() {
            (relay.on_output)(&bytes);
            let masked = relay.stream.push(&bytes);
            // On a full disk the journal fails too, and stops the run.
            relay.file.write_all(&masked).ok();
        }
    }

    /// As [`Self::sync`], once the tree is gone.
    pub fn finish(&self) {
        self.sync();
        let mut relay = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let held_back = relay.stream.finish();
        relay.file.write_all(&held_back).ok();
    }

    /// Adds a line of ci-run's own.
    pub fn remark(&self, line: &str) {
        self.sync();
        writeln!(
            self.0.lock().unwrap_or_else(PoisonError::into_inner).file,
            "{line}"
        )
        .ok();
    }

    fn follow(&self, pipe: &PipeReader) {
        loop {
            let mut watched = [PollFd::new(pipe, PollFlags::IN)];
            if poll(&mut watched, None).is_ok() && watched[0].revents().contains(PollFlags::HUP) {
                return self.finish();
            }
            self.sync();
        }
    }
}
