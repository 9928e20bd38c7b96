//! The keeper's main loop, which reaps the tree's processes and kills them when the time has come.
//!
//! A tree goes through these phases. It skips the second if ci-run stops it or dies while the
//! leader runs, and the loop ends in any phase as soon as no child is left.
//!
//! 1. The leader runs.
//! 2. The leader has exited, and the other processes have a moment to exit too. Those that remain
//!    are recorded as leaks.
//! 3. The processes have been sent SIGTERM, and the grace period runs.
//! 4. The processes are sent SIGKILL again and again, because they may still be forking.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, WaitOptions, getpid};

use super::protocol::{Report, StopOrder};
use crate::host::backoff::Backoff;
use crate::host::process::exit::Exit;
use crate::host::process::info::{Process, StartTime};
use crate::host::process::ledger::MAX_ORPHAN_GRACE;
use crate::host::process::scan;
use crate::host::process::snapshot::ProcessSnapshot;

/// How long processes may outlive their leader before they count as leaked.
const LEAK_DELAY: Duration = Duration::from_millis(100);
/// A longer grace period is cut to this, so that adding it to an `Instant` cannot overflow.
const MAX_GRACE: Duration = Duration::from_secs(u32::MAX as u64);
/// The longest pause between two rounds of SIGKILL.
const MAX_KILL_INTERVAL: Duration = Duration::from_millis(250);
/// Parts of the command lines of Python's own helper processes, which are not reported as leaks.
/// They exit when their pipes close, and a real leak can keep those pipes open.
const PYTHON_HELPERS: [&str; 2] = [
    "resource_tracker import main",
    "multiprocessing.forkserver import main",
];

/// The state of a keeper.
pub struct Supervisor {
    /// The connection to ci-run, or `None` once ci-run has died.
    socket: Option<UnixStream>,
    /// A signalfd that becomes readable when a child exits.
    child_exits: File,
    grace: Duration,
    /// The leader's pid, from its start until it is reaped.
    leader_pid: Option<i32>,
    /// When the remaining processes will count as leaked. This is set only during phase 2.
    leak_check_at: Option<Instant>,
    /// When the grace period ends. This is set from phase 3 on.
    kill_at: Option<Instant>,
    /// The processes that have been sent SIGTERM. A second one could interrupt their clean-up.
    sent_sigterm: HashSet<StartTime>,
    has_sent_sigkill: bool,
    leaked: Vec<Process>,
}

impl Supervisor {
    pub fn new(socket: UnixStream, child_exits: File, grace: Duration) -> Self {
        Self {
            socket: Some(socket),
            child_exits,
            grace,
            leader_pid: None,
            leak_check_at: None,
            kill_at: None,
            sent_sigterm: HashSet::new(),
            has_sent_sigkill: false,
            leaked: Vec::new(),
        }
    }

    pub fn run_until_tree_is_gone(&mut self, leader_pid: i32) {
        self.leader_pid = Some(leader_pid);
        let mut kill_backoff = Backoff::up_to(MAX_KILL_INTERVAL);
        while self.reap_children() {
            if self.leak_check_at.is_some_and(|at| at <= Instant::now()) {
                self.begin_stop(self.grace);
            }
            let timeout = self.send_due_signals(&mut kill_backoff);
            self.wait_for_event(timeout);
        }
    }

    pub fn report_tree_gone(&mut self) {
        let leaked = std::mem::take(&mut self.leaked);
        self.send(&Report::Gone { leaked });
    }

    /// Sends a report to ci-run. A failed write means that ci-run is dead, which the next read of
    /// the socket finds out.
    pub fn send(&mut self, report: &Report) {
        if let Some(socket) = &mut self.socket
            && let Ok(json) = serde_json::to_string(report)
        {
            let _ = socket.write_all((json + "\n").as_bytes());
        }
    }

    /// Reaps every child that has exited, and returns whether any child is left.
    fn reap_children(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if self.leader_pid == Some(pid.as_raw_pid()) {
                        self.handle_leader_exit(ExitStatus::from_raw(status.as_raw()));
                    }
                }
                Ok(None) => return true,
                // The error is ECHILD: there are no children.
                Err(_) => return false,
            }
        }
    }

    fn handle_leader_exit(&mut self, status: ExitStatus) {
        // A later process of the tree may get the same pid.
        self.leader_pid = None;
        let was_killed_by_keeper = self.has_sent_sigkill && status.signal() == Some(libc::SIGKILL);
        let exit = if was_killed_by_keeper {
            Exit::Killed
        } else {
            Exit::from(status)
        };
        self.send(&Report::LeaderEnded(exit));

        // If the tree was being stopped already, the processes that remain are not leaks.
        if self.kill_at.is_none() {
            self.leak_check_at = Some(Instant::now() + LEAK_DELAY);
        }
    }

    /// Starts the grace period, or shortens one that has started.
    fn begin_stop(&mut self, grace: Duration) {
        // ci-run often stops a tree as soon as its leader exits, which must not hide the leaks.
        if self.leak_check_at.take().is_some() {
            self.record_leaks();
        }
        let deadline = Instant::now() + grace.min(MAX_GRACE);
        self.kill_at = Some(match self.kill_at {
            Some(earlier_deadline) => earlier_deadline.min(deadline),
            None => deadline,
        });
    }

    fn record_leaks(&mut self) {
        // Parents come before their children, so each process can take over its parent's origin.
        let mut origins: HashMap<i32, StartTime> = HashMap::new();
        for snapshot in tree_processes() {
            let parent_origin = origins.get(&snapshot.parent).copied();
            let origin = parent_origin.unwrap_or(snapshot.start_time());
            origins.insert(snapshot.pid, origin);

            let process = Process {
                origin,
                ..snapshot.describe()
            };
            if !is_python_helper(&process) {
                self.leaked.push(process);
            }
        }
    }

    /// Sends the signals of the current phase. Returns how long the keeper may sleep, where `None`
    /// means until the next event.
    fn send_due_signals(&mut self, kill_backoff: &mut Backoff) -> Option<Duration> {
        let Some(kill_at) = self.kill_at else {
            return self.leak_check_at.map(time_until);
        };
        let grace_left = time_until(kill_at);
        if grace_left.is_zero() {
            self.kill_all();
            return Some(kill_backoff.pause());
        }
        // A process that a live leader starts after its SIGTERM may be part of its clean-up. Such
        // processes are left alone until the leader has exited.
        if self.sent_sigterm.is_empty() || self.leader_pid.is_none() {
            self.terminate_new_processes();
        }
        Some(grace_left)
    }

    fn terminate_new_processes(&mut self) {
        for process in tree_processes() {
            let is_new = self.sent_sigterm.insert(process.start_time());
            if is_new {
                process.terminate();
            }
        }
    }

    fn kill_all(&mut self) {
        self.has_sent_sigkill = true;
        for process in tree_processes() {
            process.signal(Signal::KILL);
        }
    }

    /// Sleeps until a child exits, ci-run sends an order or dies, or the timeout passes.
    fn wait_for_event(&mut self, timeout: Option<Duration>) {
        let mut watched = vec![PollFd::new(&self.child_exits, PollFlags::IN)];
        if let Some(socket) = &self.socket {
            watched.push(PollFd::new(socket, PollFlags::IN));
        }
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let _ = poll(&mut watched, timeout.as_ref());
        let socket_is_readable = watched
            .get(1)
            .is_some_and(|socket| !socket.revents().is_empty());

        // The pending SIGCHLD is consumed before the children are reaped. A child that exits after
        // this read raises a new one, so no exit is missed.
        let mut signal_info = [0; size_of::<libc::signalfd_siginfo>()];
        let _ = self.child_exits.read(&mut signal_info);

        if socket_is_readable {
            self.receive_order_or_notice_death();
        }
    }

    /// The kernel closes ci-run's end of the socket when ci-run dies, even by SIGKILL. The read
    /// then fails, and the keeper stops the tree.
    fn receive_order_or_notice_death(&mut self) {
        let Some(socket) = &mut self.socket else {
            return;
        };
        let mut bytes = [0; StopOrder::SIZE];
        if socket.read_exact(&mut bytes).is_ok() {
            self.begin_stop(StopOrder::from_bytes(bytes).grace);
        } else {
            // ci-run has died. Its socket would stay readable, so it must not be polled again.
            self.socket = None;
            self.begin_stop(self.grace.min(MAX_ORPHAN_GRACE));
        }
    }
}

/// The live processes of this keeper's tree. Parents come before their children.
fn tree_processes() -> Vec<ProcessSnapshot> {
    scan::live_descendants(getpid().as_raw_pid())
}

fn is_python_helper(process: &Process) -> bool {
    PYTHON_HELPERS
        .iter()
        .any(|helper| process.command.contains(helper))
}

fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
