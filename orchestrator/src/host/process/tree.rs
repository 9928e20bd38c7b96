//! A command and everything that it starts, as the runner sees it. `keeper.rs` is the other side.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::SendFlags;
use rustix::process::{Pid, Signal, getpid, kill_process_group, set_child_subreaper};
use serde::{Deserialize, Serialize};

use super::keeper::{self, Launch, Report};
use super::ledger::{self, Entry};
use super::open_files;
use super::sandbox::Sandbox;
use super::table::{self, Process, Row};
use crate::error::{OrMachine, Result};
use crate::host::locks::folder::Hold;
use crate::host::secrets;

/// Where the leader finds `Spec::control`.
pub const CONTROL_FD: RawFd = 3;

pub struct Spec {
    /// A relative program with a slash in it is found from `cwd`.
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
    /// Laid over our own variables.
    pub env: Vec<(OsString, OsString)>,
    /// For the keeper too. `None` is our own variables, without ci-run's credentials.
    pub inherited: Option<Vec<(OsString, OsString)>>,
    pub stdin: Stdio,
    pub stdout: Stdio,
    pub stderr: Stdio,
    pub control: Option<OwnedFd>,
    /// Kept until the tree is gone. Its processes never inherit them.
    pub holds: Vec<Hold>,
    /// Between TERM and KILL, when the leader ends or the `Tree` is dropped.
    pub grace: Duration,
    pub sandbox: Option<Arc<Sandbox>>,
    /// Called on another thread as the leader ends, which can be a whole grace before the tree is gone.
    pub on_leader_end: Option<Box<dyn FnOnce(Exit) + Send>>,
}

impl Spec {
    /// No input, no output, and 3 s of grace.
    pub fn new(
        argv: impl IntoIterator<Item = impl Into<OsString>>,
        cwd: impl Into<PathBuf>,
    ) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            env: Vec::new(),
            inherited: None,
            stdin: Stdio::null(),
            stdout: Stdio::null(),
            stderr: Stdio::null(),
            control: None,
            holds: Vec::new(),
            grace: Duration::from_secs(3),
            sandbox: None,
            on_leader_end: None,
        }
    }
}

/// How a tree's leader ended. It reads as the rest of a sentence: "the server {exit}".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// By our own SIGKILL, when its grace ran out.
    Killed,
    NotStarted(String),
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status
            .signal()
            .map_or_else(|| Self::Code(status.code().unwrap_or(-1)), Self::Signal)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(libc::SIGKILL) => {
                f.write_str("was killed by SIGKILL, perhaps from the out-of-memory killer")
            }
            Self::Signal(number) => match signal_hook::low_level::signal_name(*number) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {number}"),
            },
            Self::Killed => f.write_str("was killed by ci-run"),
            Self::NotStarted(cause) => write!(f, "could not be started: {cause}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ended {
    pub exit: Exit,
    /// What was still running when the leader ended by itself.
    pub leaked: Vec<Process>,
}

/// Dropping it stops the tree.
pub struct Tree(Handle);

/// A view of a tree that does not own it, for other threads.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    socket: UnixStream,
    /// Cleared before the keeper is reaped, so that it never names another process.
    keeper: Mutex<Option<Pid>>,
    /// In a PID namespace, the keeper is a child of the process that we started.
    keeper_is_nested: bool,
    leader_ended: AtomicBool,
    grace: Duration,
}

impl Tree {
    /// `on_gone` is called once, on another thread, when no process of the tree is left and its holds are dropped.
    pub fn spawn(mut spec: Spec, on_gone: impl FnOnce(Ended) + Send + 'static) -> Result<Self> {
        // If a keeper is killed, its orphans come to us.
        set_child_subreaper(Some(getpid())).or_machine(|| "become a subreaper")?;
        let (entry, grace, kept) = (
            Entry::new(&spec.holds)?,
            spec.grace,
            (spec.holds.clone(), spec.sandbox.clone()),
        );
        let keeper_is_nested = spec
            .sandbox
            .as_ref()
            .is_some_and(|sandbox| sandbox.has_own_pids());
        let on_leader_end = spec.on_leader_end.take();
        let (child, socket) = start_keeper(spec, &entry).or_machine(|| "start a process")?;
        let keeper = Mutex::new(Some(Pid::from_child(&child)));
        let shared = Shared {
            socket,
            keeper,
            keeper_is_nested,
            leader_ended: AtomicBool::new(false),
            grace,
        };
        let tree = Self(Handle(Arc::new(shared)));
        let handle = tree.handle();
        let watch = move || {
            let ended = handle.watch(child, &entry, on_leader_end);
            drop((entry, kept));
            on_gone(ended);
        };
        std::thread::Builder::new()
            .name("tree".into())
            .spawn(watch)
            .or_machine(|| "start a thread")?;
        Ok(tree)
    }

    pub fn handle(&self) -> Handle {
        self.0.clone()
    }
}

impl std::ops::Deref for Tree {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.0
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.stop(self.0.0.grace);
    }
}

impl Handle {
    /// Sends TERM and CONT, and KILL after `grace`. Does not block; a later call can shorten the wait.
    pub fn stop(&self, grace: Duration) {
        let order = u64::try_from(grace.as_millis())
            .unwrap_or(u64::MAX)
            .to_ne_bytes();
        // It fails when the keeper is gone, and then `watch` is at work.
        let _ = rustix::net::send(
            &self.0.socket,
            &order,
            SendFlags::NOSIGNAL | SendFlags::DONTWAIT,
        );
        // A test may have stopped its whole group, the keeper included.
        if let Some(keeper) = *self.keeper() {
            let _ = kill_process_group(keeper, Signal::CONT);
        }
    }

    /// Parents come before their children.
    pub fn processes(&self) -> Vec<Process> {
        self.rows().iter().map(Row::describe).collect()
    }

    /// Signals only the processes that have a handler for it, and returns how many those were.
    pub fn signal_handlers(&self, signal: i32) -> usize {
        // SAFETY: the number is one that the receiver has a handler for, so its C library does not reserve it.
        let named = unsafe { Signal::from_raw_unchecked(signal) };
        self.rows()
            .iter()
            .filter(|row| row.catches(signal) && row.signal(named))
            .count()
    }

    /// True from the leader's end, which can come a whole grace before the tree is gone.
    pub fn leader_ended(&self) -> bool {
        self.0.leader_ended.load(Ordering::Relaxed)
    }

    pub fn rows(&self) -> Vec<Row> {
        let keeper = self.keeper();
        let Some(pid) = keeper.map(Pid::as_raw_pid) else {
            return Vec::new();
        };
        table::descendants(pid)
            .into_iter()
            .filter(|row| !(self.0.keeper_is_nested && row.parent == pid))
            .collect()
    }

    fn keeper(&self) -> MutexGuard<'_, Option<Pid>> {
        self.0.keeper.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(
        &self,
        mut keeper: Child,
        entry: &Entry,
        mut on_leader_end: Option<Box<dyn FnOnce(Exit) + Send>>,
    ) -> Ended {
        let (mut exit, mut leaked) = (None, None);
        for line in BufReader::new(&self.0.socket)
            .lines()
            .map_while(io::Result::ok)
        {
            match serde_json::from_str(&line) {
                Ok(Report::LeaderEnded(how)) => {
                    on_leader_end
                        .take()
                        .into_iter()
                        .for_each(|tell| tell(how.clone()));
                    exit = Some(how);
                }
                Ok(Report::Gone { leaked: processes }) => leaked = Some(processes),
                Err(_) => {}
            }
            self.0.leader_ended.store(true, Ordering::Relaxed);
        }
        self.0.leader_ended.store(true, Ordering::Relaxed);
        if leaked.is_none() {
            ledger::rescue(entry.mark, keeper.id() as i32, self.0.grace);
        }
        self.keeper().take();
        let keepers_end = keeper.wait().ok().and_then(|status| status.signal());
        let lost = || {
            keepers_end.map_or_else(
                || Exit::NotStarted("its keeper failed".into()),
                Exit::Signal,
            )
        };
        Ended {
            exit: exit.unwrap_or_else(lost),
            leaked: leaked.unwrap_or_default(),
        }
    }
}

fn start_keeper(spec: Spec, entry: &Entry) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut holds: Vec<RawFd> = spec.holds.iter().flat_map(Hold::descriptors).collect();
    holds.push(entry.lock.as_raw_fd());
    holds.extend(spec.sandbox.iter().map(|sandbox| sandbox.lifeline()));
    holds.sort_unstable();
    holds.dedup();
    let launch = Launch {
        argv: spec.argv,
        cwd: std::path::absolute(PathBuf::from(".").join(spec.cwd))?.into(),
        env: spec.env,
        grace: spec.grace,
        open_files: open_files::callers_limit(),
        mark: entry.mark,
        ledger_entry: entry.path.clone().into(),
        runner: theirs.as_raw_fd(),
        control: spec.control.as_ref().map(AsRawFd::as_raw_fd),
        holds,
        sandbox: spec.sandbox.as_ref().map(|sandbox| sandbox.entrance()),
    };
    let file = File::from(memfd_create("launch", MemfdFlags::CLOEXEC)?);
    file.write_all_at(&serde_json::to_vec(&launch)?, 0)?;

    let mut inherited = vec![file.as_raw_fd(), launch.runner];
    inherited.extend(launch.control.iter().chain(&launch.holds));
    inherited.extend(
        launch
            .sandbox
            .iter()
            .flat_map(|entrance| entrance.descriptors()),
    );
    let mut command = super::helper::helper(keeper::MODE, inherited);
    if let Some(variables) = spec.inherited {
        command.env_clear().envs(variables);
    } else {
        for name in secrets::own_credentials() {
            command.env_remove(name);
        }
    }
    command
        .arg(file.as_raw_fd().to_string())
        .stdin(spec.stdin)
        .stdout(spec.stdout)
        .stderr(spec.stderr);
    Ok((command.spawn()?, ours))
}
