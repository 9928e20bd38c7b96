//! The keeper's side of a trace: a thread that notes each paused call, and lets it continue.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, mpsc};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::events::{Access, Event, ProcessId};
use super::filter;
use super::paused_call::{Meaning, PausedCall};
use crate::host::mutex::lock;

/// Requests to the listener's descriptor, from `linux/seccomp.h`.
const RECEIVE: u32 = 0xC050_2100;
const SEND: u32 = 0xC018_2101;
const SET_FLAGS: u32 = 0x4008_2104;
/// Since Linux 6.6, this flag runs the listener on the paused caller's core, which is much faster.
const WAKE_UP_ON_SAME_CORE: u64 = 1;

/// Writes the trace of one tree.
pub struct Tracer(Arc<Mutex<Trace>>);

struct Trace {
    file: BufWriter<File>,
    has_lost_events: bool,
    has_made_link: bool,
    process_of_thread: HashMap<i32, ProcessId>,
    /// A descriptor for each live process, which becomes readable when the process ends.
    exit_signals: Vec<(ProcessId, OwnedFd)>,
    /// The paths since the last note, which need not be written again.
    recent_paths: HashSet<(ProcessId, Access, PathBuf)>,
}

impl Tracer {
    /// Opens the file, which must exist.
    pub fn new(path: &Path) -> io::Result<Self> {
        let trace = Trace {
            file: BufWriter::new(File::options().append(true).open(path)?),
            has_lost_events: false,
            has_made_link: false,
            process_of_thread: HashMap::new(),
            exit_signals: Vec::new(),
            recent_paths: HashSet::new(),
        };
        Ok(Self(Arc::new(Mutex::new(trace))))
    }

    /// Starts the command under the filter. If the kernel refuses that, the command runs untraced.
    pub fn spawn(&self, mut command: Command, with_connections: bool) -> io::Result<Child> {
        let (listener_sender, listener) = mpsc::channel();
        let trace = self.0.clone();
        std::thread::Builder::new().spawn(move || match listener.recv() {
            Ok(Ok(listener)) => listen(&listener, &trace),
            _ => lock(&trace).has_lost_events = true,
        })?;

        // Only this thread is under the filter, so the keeper's own calls are not paused.
        let (child_sender, child) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            listener_sender.send(filter::install(with_connections)).ok();
            child_sender.send(command.spawn()).ok();
            // The leader may ask to be killed when its parent thread ends.
            loop {
                std::thread::park();
            }
        })?;
        child.recv().map_err(io::Error::other)?
    }

    /// Call this once the tree is gone.
    pub fn finish(self) -> io::Result<()> {
        let mut trace = lock(&self.0);
        if !trace.has_lost_events {
            trace.write(&Event::End);
        }
        trace.file.flush()
    }
}

fn listen(listener: &OwnedFd, trace: &Mutex<Trace>) {
    let descriptor = listener.as_raw_fd();
    // SAFETY: the argument is a plain number. An older kernel refuses it, which does no harm.
    unsafe { libc::ioctl(descriptor, SET_FLAGS as _, WAKE_UP_ON_SAME_CORE) };
    loop {
        // SAFETY: the struct holds only integers, and the kernel demands that they are zero.
        let mut call = PausedCall(unsafe { std::mem::zeroed() });
        // SAFETY: the kernel writes one such struct. It fails if the caller has died meanwhile.
        if unsafe { libc::ioctl(descriptor, RECEIVE as _, &mut call.0) } < 0 {
            continue;
        }
        let meaning = call.meaning();
        // A note is no real call, and its sender learns from the success that it is traced.
        let flags = match meaning {
            Meaning::Note(_) => 0,
            _ => libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        };
        lock(trace).add(&call, meaning);
        let response = libc::seccomp_notif_resp {
            id: call.0.id,
            val: 0,
            error: 0,
            flags,
        };
        // SAFETY: the kernel reads one such struct.
        unsafe { libc::ioctl(descriptor, SEND as _, &response) };
    }
}

impl Trace {
    fn add(&mut self, call: &PausedCall, meaning: Meaning) {
        let process = self.process_of(call.thread());
        self.has_made_link |= call.makes_link();
        match meaning {
            Meaning::Note(text) => {
                self.write_exits();
                self.recent_paths.clear();
                self.write(&Event::Note(process, text));
            }
            Meaning::Unseen(reason) => self.write(&Event::Unseen(process, reason.into())),
            Meaning::Connected(peer) => self.write(&Event::Connected(process, peer)),
            Meaning::Paths(paths) => {
                for (access, path) in paths {
                    self.add_path(process, access, path);
                }
            }
        }
    }

    fn add_path(&mut self, process: ProcessId, access: Access, path: PathBuf) {
        let is_new = self.recent_paths.insert((process, access, path.clone()));
        if !is_new && access != Access::Executed {
            return;
        }
        self.write(&Event::Path(process, access, path.to_string_lossy().into()));
        // A link that the tree has made may be gone by the end, so it is followed now.
        if self.has_made_link
            && matches!(access, Access::Read | Access::Executed)
            && let Ok(target) = path.canonicalize()
            && target != path
        {
            self.write(&Event::Path(
                process,
                Access::Read,
                target.to_string_lossy().into(),
            ));
        }
    }

    fn process_of(&mut self, thread: i32) -> ProcessId {
        if let Some(&process) = self.process_of_thread.get(&thread) {
            return process;
        }
        // This keeps the descriptors few, and frees the ids that the kernel may give out again.
        self.write_exits();
        let status = procfs::process::Process::new(thread).and_then(|thread| thread.status());
        let process = status.map_or(thread, |status| status.tgid);
        let is_known = self.exit_signals.iter().any(|&(known, _)| known == process);
        // A process without a descriptor counts as alive to the end, which is the safe mistake.
        if !is_known
            && let Some(pid) = Pid::from_raw(process)
            && let Ok(signal) = pidfd_open(pid, PidfdFlags::empty())
        {
            self.exit_signals.push((process, signal));
        }
        self.process_of_thread.insert(thread, process);
        process
    }

    fn write_exits(&mut self) {
        let mut polled: Vec<_> = self
            .exit_signals
            .iter()
            .map(|(_, signal)| PollFd::new(signal, PollFlags::IN))
            .collect();
        if poll(&mut polled, Some(&Timespec::default())).unwrap_or(0) == 0 {
            return;
        }
        let mut ended = Vec::new();
        for (signal, &(process, _)) in polled.iter().zip(&self.exit_signals) {
            if !signal.revents().is_empty() {
                ended.push(process);
            }
        }
        self.exit_signals
            .retain(|(process, _)| !ended.contains(process));
        self.process_of_thread
            .retain(|_, process| !ended.contains(process));
        self.recent_paths.clear();
        for process in ended {
            self.write(&Event::Exited(process));
        }
    }

    fn write(&mut self, event: &Event) {
        let written = serde_json::to_writer(&mut self.file, event)
            .map_err(io::Error::from)
            .and_then(|()| self.file.write_all(b"\n"));
        self.has_lost_events |= written.is_err();
    }
}
