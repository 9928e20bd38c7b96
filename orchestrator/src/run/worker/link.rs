//! The connection to one process of a runner: orders out, replies in, and its output into a log.

use std::fs::File;
use std::io::{PipeReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::output::Log;
use super::spool::Spool;
use crate::error::{OrMachine, Result};
use crate::host::process::tree::{Ended, Spec, Tree};
use crate::host::secrets;
use crate::results::journal::span::Span;
use crate::runners::protocol::{ADDRESS_VARIABLE, Order, Reply, Start};

/// A file gives no sign that it has grown, so the output is fetched this often: while it flows, and otherwise.
const BUSY_PAUSE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};
const IDLE_PAUSE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

#[derive(Clone)]
pub enum Heard {
    /// With what the worker printed since the last reply that ended something.
    Reply(Reply, Option<Span>),
    /// Something that is not the protocol: a test has written to a descriptor that is not its own.
    Garbage(String),
    CannotWrite(String),
    /// Its first process has ended. `Gone` follows once what it left behind has too.
    Died,
    /// Always last.
    Gone(Ended, Option<Span>),
}

type Listener = Box<dyn Fn(Heard) + Send>;

/// A process that is ready to start, with its first order.
pub struct Invocation {
    pub spec: Spec,
    pub start: Start,
    /// Where it is to call.
    pub address: PathBuf,
}

pub struct Link {
    pub tree: Tree,
    /// What is written here lands among the worker's output.
    pub output: File,
    shared: Arc<Shared>,
}

struct Shared {
    outbox: Mutex<Outbox>,
    listener: Mutex<Listener>,
    deaf: AtomicBool,
    opened: Instant,
    /// How long the process took to start and collect.
    start_time: Mutex<Duration>,
}

enum Outbox {
    /// The process has not called yet.
    Pending(Vec<u8>),
    Connected(Arc<UnixStream>),
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Link {
    /// With `terminal`, the worker gets our input and writes to that in place of the log.
    pub fn open(
        Invocation {
            mut spec,
            start,
            address,
        }: Invocation,
        folder: &Path,
        log_name: String,
        terminal: Option<Stdio>,
        listener: impl Fn(Heard) + Send + 'static,
    ) -> Result<Self> {
        let path = folder.join(&log_name);
        let log = Log::new(
            File::create(&path).or_machine(|| format!("create {}", path.display()))?,
            log_name,
        );
        let socket = UnixListener::bind(&address)
            .or_machine(|| format!("listen on {}", address.display()))?;
        let plumbing = || "make a worker's streams";
        let spool = Spool::new().or_machine(plumbing)?;
        let output = spool.writer().or_machine(plumbing)?;
        let (gone, alive) = std::io::pipe().or_machine(plumbing)?;
        let shared = Arc::new(Shared {
            outbox: Mutex::new(Outbox::Pending(line_of(&Order::Start(Box::new(start))))),
            listener: Mutex::new(Box::new(listener)),
            deaf: AtomicBool::new(false),
            opened: Instant::now(),
            start_time: Mutex::default(),
        });

        spec.env.push((ADDRESS_VARIABLE.into(), address.into()));
        (spec.stdin, spec.stdout, spec.stderr) = match terminal {
            Some(stdout) => (Stdio::inherit(), stdout, Stdio::inherit()),
            None => {
                let copy = || spool.writer().or_machine(plumbing).map(Stdio::from);
                (Stdio::null(), copy()?, copy()?)
            }
        };
        let on_death = shared.clone();
        spec.on_leader_end = Some(Box::new(move |_| on_death.tell(Heard::Died)));
        let (send_end, end) = mpsc::channel();
        let tree = Tree::spawn(spec, move |ended| {
            send_end.send(ended).ok();
            drop(alive);
        })?;
        let pump = Pump {
            shared: shared.clone(),
            spool,
            socket: Some(socket),
            replies: None,
            unparsed: Vec::new(),
            buffer: vec![0; 1 << 16],
            log,
        };
        std::thread::Builder::new()
            .spawn(move || pump.run(&gone, &end))
            .or_machine(|| "start a thread")?;
        Ok(Self {
            tree,
            output,
            shared,
        })
    }

    /// Hands the link to another listener, which first gets what the old one has been told and has not used.
    pub fn redirect(
        &self,
        unused: impl Iterator<Item = Heard>,
        listener: impl Fn(Heard) + Send + 'static,
    ) {
        let mut current = locked(&self.shared.listener);
        for heard in unused {
            listener(heard);
        }
        *current = Box::new(listener);
    }

    /// How long the process took to start and collect.
    pub fn start_time(&self) -> Duration {
        *locked(&self.shared.start_time)
    }

    /// Drops further replies, so that all further output stays in one span.
    pub fn stop_listening(&self) {
        self.shared.deaf.store(true, Ordering::Relaxed);
    }

    pub fn send(&self, order: &Order) {
        match &mut *locked(&self.shared.outbox) {
            Outbox::Pending(lines) => lines.extend(line_of(order)),
            Outbox::Connected(stream) => write(stream, line_of(order)),
        }
    }
}

impl Shared {
    fn tell(&self, heard: Heard) {
        locked(&self.listener)(heard);
    }
}

fn without_secrets(mut reply: Reply) -> Reply {
    for message in reply.messages_mut() {
        secrets::mask_in_place(message);
    }
    reply
}

fn line_of(order: &Order) -> Vec<u8> {
    let mut line = serde_json::to_vec(order).unwrap_or_default();
    line.push(b'\n');
    line
}

/// A worker that cannot be written to is dying, and `Gone` will say so.
fn write(stream: &Arc<UnixStream>, lines: Vec<u8>) {
    // The socket takes a short order at once. A long one must not make us wait for a worker that hangs.
    if lines.len() < 1 << 15 {
        (&**stream).write_all(&lines).ok();
    } else {
        let stream = stream.clone();
        std::thread::spawn(move || (&*stream).write_all(&lines));
    }
}

struct Pump {
    shared: Arc<Shared>,
    spool: Spool,
    /// Until the worker has called. A second caller is then refused.
    socket: Option<UnixListener>,
    /// From then until the worker has closed its end.
    replies: Option<Arc<UnixStream>>,
    unparsed: Vec<u8>,
    buffer: Vec<u8>,
    log: Log,
}

impl Pump {
    fn run(mut self, gone: &PipeReader, end: &mpsc::Receiver<Ended>) {
        let mut is_printing = false;
        loop {
            let mut watched = vec![PollFd::new(gone, PollFlags::IN)];
            watched.extend(
                self.socket
                    .iter()
                    .map(|socket| PollFd::new(socket, PollFlags::IN)),
            );
            watched.extend(
                self.replies
                    .iter()
                    .map(|replies| PollFd::new(replies, PollFlags::IN)),
            );
            if poll(
                &mut watched,
                Some(if is_printing {
                    &BUSY_PAUSE
                } else {
                    &IDLE_PAUSE
                }),
            )
            .is_err()
            {
                continue;
            }
            let [is_gone, has_spoken] =
                [0, 1].map(|at| watched.get(at).is_some_and(|fd| !fd.revents().is_empty()));
            if has_spoken && self.socket.is_some() {
                self.accept();
            } else if has_spoken {
                self.read_replies();
            } else {
                is_printing = self.drain();
                if is_gone {
                    break;
                }
            }
        }
        let span = self.cut();
        for ended in end {
            self.shared.tell(Heard::Gone(ended, span.clone()));
        }
    }

    fn accept(&mut self) {
        let Some(Ok((stream, _))) = self.socket.take().map(|socket| socket.accept()) else {
            return;
        };
        let stream = Arc::new(stream);
        let mut outbox = locked(&self.shared.outbox);
        if let Outbox::Pending(lines) =
            std::mem::replace(&mut *outbox, Outbox::Connected(stream.clone()))
        {
            write(&stream, lines);
        }
        self.replies = Some(stream);
    }

    fn drain(&mut self) -> bool {
        let found_output = self.spool.drain(&mut self.log);
        self.report_write_error();
        found_output
    }

    fn read_replies(&mut self) {
        let Some(Ok(count @ 1..)) = self
            .replies
            .as_deref()
            .map(|mut replies| replies.read(&mut self.buffer))
        else {
            self.replies = None;
            return;
        };
        if self.shared.deaf.load(Ordering::Relaxed) {
            return;
        }
        let fresh = self.unparsed.len();
        self.unparsed.extend(&self.buffer[..count]);
        let Some(last) = self.unparsed[fresh..]
            .iter()
            .rposition(|&byte| byte == b'\n')
        else {
            return;
        };
        let rest = self.unparsed.split_off(fresh + last + 1);
        let lines = std::mem::replace(&mut self.unparsed, rest);
        // Output first: what preceded a reply is in the file by the time that the reply can be read.
        self.drain();
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let heard = match serde_json::from_slice(line).map(without_secrets) {
                Ok(
                    reply @ (Reply::Importing { .. }
                    | Reply::Waiting { .. }
                    | Reply::Began
                    | Reply::Profiled(_)),
                ) => Heard::Reply(reply, None),
                Ok(reply) => Heard::Reply(reply, self.cut()),
                Err(cause) => Heard::Garbage(secrets::mask(&cause.to_string()).into_owned()),
            };
            if matches!(heard, Heard::Reply(Reply::Collected(_), _)) {
                *locked(&self.shared.start_time) = self.shared.opened.elapsed();
            }
            self.shared.tell(heard);
        }
    }

    fn cut(&mut self) -> Option<Span> {
        let span = self.log.cut();
        self.report_write_error();
        span
    }

    fn report_write_error(&mut self) {
        if let Some(cause) = self.log.error.take() {
            self.shared.tell(Heard::CannotWrite(cause.to_string()));
        }
    }
}
