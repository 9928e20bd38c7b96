//! The connection to one worker: orders out, replies in, and its output into a log.

use std::fs::File;
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::ioctl_fionread;

use super::output::Log;
use crate::error::{OrMachine, Result};
use crate::journal::record::Span;
use crate::machine::tree::{Ended, Spec, Tree};
use crate::runner::protocol::{Order, Reply};

pub enum Heard {
    /// With what the worker printed since the last reply that ended something.
    Reply(Reply, Option<Span>),
    /// Something that is not the protocol: a test has written to a descriptor that is not its own.
    Garbage(String),
    CannotWrite(String),
    /// Always last.
    Gone(Ended, Option<Span>),
}

pub struct Link {
    pub tree: Tree,
    /// What is written here lands among the worker's output.
    pub output: PipeWriter,
    control: Arc<UnixStream>,
    deaf: Arc<AtomicBool>,
}

impl Link {
    /// With `terminal`, the worker gets our input and writes to that in place of the log.
    pub fn open(
        mut spec: Spec,
        folder: &Path,
        log_name: String,
        terminal: Option<Stdio>,
        listener: impl Fn(Heard) + Send + 'static,
    ) -> Result<Self> {
        let path = folder.join(&log_name);
        let log = Log::new(File::create(&path).or_machine(|| format!("create {}", path.display()))?, log_name);
        let plumbing = || "make a worker's pipes";
        let (control, theirs) = UnixStream::pair().or_machine(plumbing)?;
        let ((printed, output), (gone, alive)) =
            (std::io::pipe().or_machine(plumbing)?, std::io::pipe().or_machine(plumbing)?);
        spec.control = Some(theirs.into());
        (spec.stdin, spec.stdout, spec.stderr) = match terminal {
            Some(stdout) => (Stdio::inherit(), stdout, Stdio::inherit()),
            None => {
                let copy = || output.try_clone().or_machine(plumbing).map(Stdio::from);
                (Stdio::null(), copy()?, copy()?)
            }
        };
        let (send_end, end) = mpsc::channel();
        let tree = Tree::spawn(spec, move |ended| {
            send_end.send(ended).ok();
            drop(alive);
        })?;
        let control = Arc::new(control);
        let replies = Some(control.clone());
        let deaf = Arc::new(AtomicBool::new(false));
        let pump = Pump {
            deaf: deaf.clone(),
            printed,
            replies,
            unparsed: Vec::new(),
            buffer: vec![0; 1 << 16],
            log,
            listener,
        };
        std::thread::Builder::new().spawn(move || pump.run(&gone, &end)).or_machine(|| "start a thread")?;
        Ok(Self { tree, output, control, deaf })
    }

    /// Drops further replies, so that all further output stays in one span.
    pub fn stop_listening(&self) {
        self.deaf.store(true, Ordering::Relaxed);
    }

    /// A worker that cannot be written to is dying, and `Gone` will say so.
    pub fn send(&self, order: &Order) {
        let mut line = serde_json::to_vec(order).unwrap_or_default();
        line.push(b'\n');
        // The socket takes a short order at once. A long one must not make us wait for a worker that hangs.
        if line.len() < 1 << 15 {
            (&*self.control).write_all(&line).ok();
        } else {
            let control = self.control.clone();
            std::thread::spawn(move || (&*control).write_all(&line));
        }
    }
}

struct Pump<L> {
    deaf: Arc<AtomicBool>,
    printed: PipeReader,
    /// Until the worker has closed its end.
    replies: Option<Arc<UnixStream>>,
    unparsed: Vec<u8>,
    buffer: Vec<u8>,
    log: Log,
    listener: L,
}

impl<L: Fn(Heard)> Pump<L> {
    fn run(mut self, gone: &PipeReader, end: &mpsc::Receiver<Ended>) {
        loop {
            let mut watched = vec![PollFd::new(gone, PollFlags::IN), PollFd::new(&self.printed, PollFlags::IN)];
            watched.extend(self.replies.iter().map(|replies| PollFd::new(replies, PollFlags::IN)));
            if poll(&mut watched, None).is_err() {
                continue;
            }
            let [is_gone, _, replied] = [0, 1, 2].map(|at| watched.get(at).is_some_and(|fd| !fd.revents().is_empty()));
            // Output first: what preceded a reply is in the pipe by the time that the reply can be read.
            self.drain();
            if replied {
                self.read_replies();
            } else if is_gone {
                break;
            }
        }
        let span = self.cut();
        end.iter().for_each(|ended| (self.listener)(Heard::Gone(ended, span.clone())));
    }

    /// Takes only what is there now, so that a process which never stops printing cannot hold a reply back.
    fn drain(&mut self) {
        let mut waiting = ioctl_fionread(&self.printed).unwrap_or(0) as usize;
        while waiting > 0 {
            let Ok(count @ 1..) = self.printed.read(&mut self.buffer) else { break };
            self.log.add(&self.buffer[..count]);
            waiting = waiting.saturating_sub(count);
        }
        self.report_write_error();
    }

    fn read_replies(&mut self) {
        let Some(Ok(count @ 1..)) = self.replies.as_deref().map(|mut replies| replies.read(&mut self.buffer)) else {
            self.replies = None;
            return;
        };
        if self.deaf.load(Ordering::Relaxed) {
            return;
        }
        let fresh = self.unparsed.len();
        self.unparsed.extend(&self.buffer[..count]);
        let Some(last) = self.unparsed[fresh..].iter().rposition(|&byte| byte == b'\n') else { return };
        let rest = self.unparsed.split_off(fresh + last + 1);
        let lines = std::mem::replace(&mut self.unparsed, rest);
        self.drain();
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let heard = match serde_json::from_slice(line) {
                Ok(reply @ (Reply::Importing { .. } | Reply::Waiting { .. } | Reply::Began | Reply::Profiled(_))) => {
                    Heard::Reply(reply, None)
                }
                Ok(reply) => Heard::Reply(reply, self.cut()),
                Err(cause) => Heard::Garbage(cause.to_string()),
            };
            (self.listener)(heard);
        }
    }

    fn cut(&mut self) -> Option<Span> {
        let span = self.log.cut();
        self.report_write_error();
        span
    }

    fn report_write_error(&mut self) {
        if let Some(cause) = self.log.error.take() {
            (self.listener)(Heard::CannotWrite(cause.to_string()));
        }
    }
}
