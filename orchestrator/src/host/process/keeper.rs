//! The process that stands between the runner and a tree. As a subreaper it inherits every orphan, so having no
//! children proves that the tree is gone. It sleeps until a child ends or the runner speaks or dies.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, WaitOptions, getpid, set_child_subreaper};
use serde::{Deserialize, Serialize};

use super::helper::{adopt, checked};
use super::ledger::{Mark, ORPHAN_GRACE};
use super::open_files;
use super::sandbox::Entrance;
use super::table::{Process, descendants};
use super::tree::{CONTROL_FD, Exit};
use crate::host::backoff::Backoff;

pub const MODE: &str = "__keeper";
/// How long processes get to follow their leader out before they count as leaked.
const SETTLE: Duration = Duration::from_millis(100);
/// Python's own helpers end when their pipes close, which a real leak can put off.
const HELPERS: [&str; 2] = [
    "resource_tracker import main",
    "multiprocessing.forkserver import main",
];

/// What the keeper is to do. It comes in a file: on the command line, `pkill -f SERVER` would match the keeper too.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub cwd: OsString,
    pub env: Vec<(OsString, OsString)>,
    pub grace: Duration,
    /// The caller's soft limit, which the runner has raised for itself.
    pub open_files: Option<u64>,
    pub mark: Mark,
    pub ledger_entry: OsString,
    /// Orders come in as a grace in milliseconds, 8 bytes each; reports go out as JSON lines.
    pub runner: RawFd,
    pub control: Option<RawFd>,
    pub holds: Vec<RawFd>,
    pub sandbox: Option<Entrance>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    LeaderEnded(Exit),
    Gone { leaked: Vec<Process> },
}

pub fn main(args: &[String]) -> io::Result<()> {
    let fd = args
        .first()
        .and_then(|fd| fd.parse().ok())
        .ok_or_else(|| io::Error::other("only ci-run starts this"))?;
    let launch: Launch = serde_json::from_str(&io::read_to_string(File::from(adopt(fd)?))?)?;
    let _ = rustix::thread::set_name(c"ci-run-keeper");
    launch.mark.wear();
    let child_ended = block_signals()?;
    let runner = UnixStream::from(adopt(launch.runner)?);
    let control = launch.control.map(adopt).transpose()?;
    let _holds = launch
        .holds
        .iter()
        .map(|&fd| adopt(fd))
        .collect::<io::Result<Vec<_>>>()?;

    let mut keeper = Keeper::new(runner, child_ended, launch.grace);
    let entered = launch.sandbox.as_ref().map_or(Ok(()), Entrance::enter);
    match entered.and_then(|()| start(&launch, control)) {
        Ok(leader) => keeper.keep(leader),
        Err(cause) => keeper.report(&Report::LeaderEnded(Exit::NotStarted(cause.to_string()))),
    }
    let _ = std::fs::remove_file(&launch.ledger_entry);
    let leaked = std::mem::take(&mut keeper.leaked);
    keeper.report(&Report::Gone { leaked });
    Ok(())
}

/// Makes the keeper deaf to a test that signals its whole group. The descriptor tells when a child has ended.
fn block_signals() -> io::Result<File> {
    let mut set = MaybeUninit::uninit();
    // SAFETY: the set is initialised by the first call that takes it.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigfillset(set.as_mut_ptr());
        checked(libc::sigprocmask(
            libc::SIG_SETMASK,
            set.as_ptr(),
            std::ptr::null_mut(),
        ))?;
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), libc::SIGCHLD);
        adopt(checked(libc::signalfd(
            -1,
            set.as_ptr(),
            libc::SFD_NONBLOCK,
        ))?)
        .map(File::from)
    }
}

fn start(launch: &Launch, control: Option<OwnedFd>) -> io::Result<i32> {
    set_child_subreaper(Some(getpid()))?;
    let (program, args) = launch
        .argv
        .split_first()
        .ok_or_else(|| io::Error::other("the command is empty"))?;
    std::env::set_current_dir(&launch.cwd)
        .map_err(|cause| io::Error::other(format!("folder {}: {cause}", launch.cwd.display())))?;
    // Fills the lowest free descriptor, so that the pipe on which `spawn` learns of failure is not CONTROL_FD.
    let _filler = File::open("/dev/null")?;
    let callers_limit = launch.open_files;
    let mut command = Command::new(program);
    command.args(args).envs(launch.env.iter().cloned());
    let control = control.as_ref().map(AsRawFd::as_raw_fd);
    // SAFETY: this process has one thread, and the signal set is initialised before use.
    unsafe {
        command.pre_exec(move || {
            if let Some(control) = control {
                checked(libc::dup2(control, CONTROL_FD))?;
                checked(libc::fcntl(CONTROL_FD, libc::F_SETFD, 0))?;
            }
            open_files::restore_limit(callers_limit)?;
            // `nohup` and a shell's `&` leave signals ignored, and that is inherited.
            (1..=libc::SIGRTMAX()).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
            let mut none = MaybeUninit::uninit();
            libc::sigemptyset(none.as_mut_ptr());
            checked(libc::sigprocmask(
                libc::SIG_SETMASK,
                none.as_ptr(),
                std::ptr::null_mut(),
            ))
            .map(drop)
        });
    }
    let leader = command
        .spawn()
        .map_err(|cause| io::Error::other(format!("{}: {cause}", program.display())))?;
    Ok(leader.id() as i32)
}

struct Keeper {
    runner: Option<UnixStream>,
    child_ended: File,
    grace: Duration,
    /// Set from the leader's own end until the rest count as leaked.
    settled_at: Option<Instant>,
    /// Set once the tree has been asked to end.
    kill_at: Option<Instant>,
    killed: bool,
    leaked: Vec<Process>,
}

impl Keeper {
    fn new(runner: UnixStream, child_ended: File, grace: Duration) -> Self {
        let runner = Some(runner);
        Self {
            runner,
            child_ended,
            grace,
            settled_at: None,
            kill_at: None,
            killed: false,
            leaked: Vec::new(),
        }
    }

    fn keep(&mut self, leader: i32) {
        let mut backoff = Backoff::up_to(Duration::from_millis(250));
        let (mut leader, mut asked) = (Some(leader), HashSet::new());
        while self.reap(&mut leader) {
            if self
                .settled_at
                .take_if(|at| *at <= Instant::now())
                .is_some()
            {
                self.note_leaks();
                self.stop(self.grace);
            }
            let pause = match self
                .kill_at
                .map(|at| at.saturating_duration_since(Instant::now()))
            {
                None => self
                    .settled_at
                    .map(|at| at.saturating_duration_since(Instant::now())),
                Some(Duration::ZERO) => {
                    self.killed = true;
                    descendants(getpid().as_raw_pid())
                        .iter()
                        .for_each(|row| _ = row.signal(Signal::KILL));
                    Some(backoff.pause())
                }
                Some(left) => {
                    // What a living leader starts from now on may be its clean-up, and is left alone until it ends.
                    if asked.is_empty() || leader.is_none() {
                        let rows = descendants(getpid().as_raw_pid());
                        rows.iter()
                            .filter(|row| asked.insert((row.pid, row.started)))
                            .for_each(|row| row.ask_to_end());
                    }
                    Some(left)
                }
            };
            self.wait(pause);
        }
    }

    /// Returns whether any child is left.
    fn reap(&mut self, leader: &mut Option<i32>) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(None) => return true,
                Err(_) => return false,
                Ok(Some((pid, status))) if Some(pid.as_raw_pid()) == *leader => {
                    *leader = None;
                    let status = ExitStatus::from_raw(status.as_raw());
                    let ours = self.killed && status.signal() == Some(libc::SIGKILL);
                    self.report(&Report::LeaderEnded(if ours {
                        Exit::Killed
                    } else {
                        status.into()
                    }));
                    self.settled_at = self.kill_at.is_none().then(|| Instant::now() + SETTLE);
                }
                Ok(Some(_)) => {}
            }
        }
    }

    fn note_leaks(&mut self) {
        let mut origins = HashMap::new();
        for row in descendants(getpid().as_raw_pid()) {
            let origin = origins.get(&row.parent).copied().unwrap_or(row.birth());
            origins.insert(row.pid, origin);
            self.leaked.push(Process {
                origin,
                ..row.describe()
            });
        }
        self.leaked.retain(|process| {
            !HELPERS
                .iter()
                .any(|helper| process.command.contains(helper))
        });
    }

    fn stop(&mut self, grace: Duration) {
        if self.settled_at.take().is_some() {
            self.note_leaks();
        }
        let at = Instant::now() + grace.min(Duration::from_secs(u32::MAX.into()));
        self.kill_at = Some(self.kill_at.map_or(at, |earlier| earlier.min(at)));
    }

    fn wait(&mut self, pause: Option<Duration>) {
        let mut watched = vec![PollFd::new(&self.child_ended, PollFlags::IN)];
        watched.extend(
            self.runner
                .iter()
                .map(|runner| PollFd::new(runner, PollFlags::IN)),
        );
        let _ = poll(
            &mut watched,
            pause
                .and_then(|pause| Timespec::try_from(pause).ok())
                .as_ref(),
        );
        let spoke = watched
            .get(1)
            .is_some_and(|runner| !runner.revents().is_empty());
        let _ = self
            .child_ended
            .read(&mut [0; size_of::<libc::signalfd_siginfo>()]);
        if let Some(runner) = self.runner.as_mut().filter(|_| spoke) {
            let mut order = [0; 8];
            if runner.read_exact(&mut order).is_ok() {
                self.stop(Duration::from_millis(u64::from_ne_bytes(order)));
            } else {
                self.runner = None;
                self.stop(self.grace.min(ORPHAN_GRACE));
            }
        }
    }

    /// A runner that does not listen is dead, which `wait` finds out.
    fn report(&mut self, report: &Report) {
        if let (Some(runner), Ok(line)) = (&mut self.runner, serde_json::to_string(report)) {
            let _ = runner.write_all((line + "\n").as_bytes());
        }
    }
}
