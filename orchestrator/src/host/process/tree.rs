//! Starts, watches and stops a process tree, from ci-run's side. [`keeper`] is the other side.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::SendFlags;
use rustix::process::{Pid, Signal, kill_process_group};

pub use super::exit::Exit;
use super::helper::helper_command;
use super::info::Process;
use super::keeper::{self, Launch, Report, StopOrder};
use super::ledger::{self, LedgerEntry, TreeId};
use super::snapshot::ProcessSnapshot;
use super::spec::LeaderEndCallback;
pub use super::spec::TreeSpec;
use super::{open_files, scan};
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::locks::lease_handle::LeaseHandle;
use crate::host::{mutex, secrets, syscall};

/// How a tree ended. It is known once the last of its processes is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeEnd {
    pub exit: Exit,
    /// The processes that were still running after the leader had ended without being stopped.
    pub leaked: Vec<Process>,
}

/// A running command and all of its descendants. Dropping it stops the tree, without waiting.
pub struct Tree(TreeHandle);

/// A reference to a tree, for other threads. Dropping it does not stop the tree.
#[derive(Clone)]
pub struct TreeHandle(Arc<Shared>);

struct Shared {
    /// The connection to the keeper. Its closing is also how the keeper learns that ci-run died.
    socket: UnixStream,
    /// The pid is cleared before the keeper is reaped, and is only used under the lock. It can
    /// therefore never refer to another process that has reused it.
    keeper_pid: Mutex<Option<Pid>>,
    /// In a PID namespace, the real keeper is a child of the process that `keeper_pid` names.
    keeper_is_nested: bool,
    leader_ended: AtomicBool,
    grace: Duration,
}

impl Tree {
    /// Starts the command under a keeper.
    ///
    /// `on_gone` is called once, on another thread, after the last process of the tree is gone and
    /// the tree's lease handles are dropped.
    pub fn spawn(
        mut spec: TreeSpec,
        on_gone: impl FnOnce(TreeEnd) + Send + 'static,
    ) -> Result<Self> {
        // If a keeper is killed, its orphans must become our children, so that we can reap them.
        syscall::become_subreaper().or_machine_fault(|| "become a subreaper")?;
        // The entry exists before any process does, so a sweep can find all that is ever started.
        let ledger_entry = LedgerEntry::create(&spec.lease_handles)?;
        // ci-run keeps the leases and the sandbox too, in case the keeper dies before the tree.
        let lease_handles = spec.lease_handles.clone();
        let sandbox = spec.sandbox.clone();
        let keeper_is_nested = sandbox
            .as_ref()
            .is_some_and(|sandbox| sandbox.has_pid_namespace());
        let grace = spec.grace;
        let on_leader_end = spec.on_leader_end.take();

        let (keeper, socket) =
            start_keeper(spec, &ledger_entry).or_machine_fault(|| "start a process")?;
        // The `Tree` exists before the thread starts, so a failure to start the thread stops it.
        let tree = Self(TreeHandle(Arc::new(Shared {
            socket,
            keeper_pid: Mutex::new(Some(Pid::from_child(&keeper))),
            keeper_is_nested,
            leader_ended: AtomicBool::new(false),
            grace,
        })));

        let handle = tree.handle();
        let watch = move || {
            let end = handle.wait_until_gone(keeper, ledger_entry.tree_id, on_leader_end);
            // These are released first, because `on_gone` may ask for the same GPUs or ports.
            drop(ledger_entry);
            drop(lease_handles);
            drop(sandbox);
            on_gone(end);
        };
        std::thread::Builder::new()
            .name("tree".into())
            .spawn(watch)
            .or_machine_fault(|| "start a thread")?;
        Ok(tree)
    }

    pub fn handle(&self) -> TreeHandle {
        self.0.clone()
    }
}

impl std::ops::Deref for Tree {
    type Target = TreeHandle;

    fn deref(&self) -> &TreeHandle {
        &self.0
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let TreeHandle(shared) = &self.0;
        self.stop(shared.grace);
    }
}

/// The reports that a keeper sent before its socket closed.
#[derive(Default)]
struct ReceivedReports {
    leader_exit: Option<Exit>,
    /// This comes with the last report, so `None` means that the keeper died before its tree.
    leaked: Option<Vec<Process>>,
}

impl TreeHandle {
    /// Makes the keeper send SIGTERM and SIGCONT to the tree, and SIGKILL after `grace`.
    ///
    /// This does not block. A later call can shorten the wait, but cannot lengthen it.
    pub fn stop(&self, grace: Duration) {
        let order = StopOrder { grace }.to_bytes();
        // The send fails if the keeper is gone, and then `wait_until_gone` deals with the tree.
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        let _ = rustix::net::send(&self.0.socket, &order, flags);

        let keeper_pid = mutex::lock(&self.0.keeper_pid);
        if let Some(pid) = *keeper_pid {
            tracing::debug!(keeper = pid.as_raw_pid(), ?grace, "stopping a process tree");
            // A test may have sent SIGSTOP to its whole process group, which includes the keeper.
            kill_process_group(pid, Signal::CONT).or_log("send SIGCONT to a keeper");
        }
    }

    /// The tree's live processes. Parents come before their children.
    pub fn processes(&self) -> Vec<Process> {
        let snapshots = self.snapshots();
        snapshots.iter().map(ProcessSnapshot::describe).collect()
    }

    /// Sends the signal to those processes that have a handler for it, and returns their number.
    pub fn signal_if_handled(&self, signal_number: i32) -> usize {
        // SAFETY: the signal is only sent to a process that has a handler for it, so it is not one
        // that the process's C library reserves.
        let signal = unsafe { Signal::from_raw_unchecked(signal_number) };
        let mut signalled = 0;
        for process in self.snapshots() {
            if process.has_handler_for(signal_number) && process.signal(signal) {
                signalled += 1;
            }
        }
        signalled
    }

    /// Whether the leader has ended, which can be a whole grace period before the tree is gone.
    pub fn leader_ended(&self) -> bool {
        self.0.leader_ended.load(Ordering::Relaxed)
    }

    /// The tree's live processes, without the keeper. Parents come before their children.
    pub fn snapshots(&self) -> Vec<ProcessSnapshot> {
        // The lock is held during the scan, so that the keeper's pid is not reused meanwhile.
        let keeper_pid = mutex::lock(&self.0.keeper_pid);
        let Some(pid) = keeper_pid.map(Pid::as_raw_pid) else {
            return Vec::new();
        };
        let mut processes = scan::live_descendants(pid);
        if self.0.keeper_is_nested {
            processes.retain(|process| process.parent != pid);
        }
        processes
    }

    /// Blocks until the last process of the tree is gone, and reaps the keeper.
    fn wait_until_gone(
        &self,
        mut keeper: Child,
        tree_id: TreeId,
        on_leader_end: Option<LeaderEndCallback>,
    ) -> TreeEnd {
        let keeper_pid = keeper.id() as i32;
        let reports = self.receive_reports(on_leader_end);
        if reports.leaked.is_none() {
            tracing::debug!(
                keeper = keeper_pid,
                "a keeper died, so ci-run kills its tree"
            );
            ledger::kill_tree_without_keeper(tree_id, Some(keeper_pid), self.0.grace);
        }

        // Once the keeper is reaped, another process may get its pid.
        *mutex::lock(&self.0.keeper_pid) = None;
        let keeper_status = keeper.wait().ok();

        let exit = reports
            .leader_exit
            .unwrap_or_else(|| exit_from_dead_keeper(keeper_status));
        let leaked = reports.leaked.unwrap_or_default();
        tracing::debug!(
            keeper = keeper_pid,
            ?exit,
            leaked = leaked.len(),
            "a process tree is gone"
        );
        TreeEnd { exit, leaked }
    }

    /// Reads the keeper's reports until its socket closes.
    fn receive_reports(&self, mut on_leader_end: Option<LeaderEndCallback>) -> ReceivedReports {
        let mut reports = ReceivedReports::default();
        let lines = BufReader::new(&self.0.socket).lines();
        for line in lines.map_while(io::Result::ok) {
            match serde_json::from_str(&line) {
                Ok(Report::LeaderEnded(exit)) => {
                    if let Some(on_leader_end) = on_leader_end.take() {
                        on_leader_end(exit.clone());
                    }
                    reports.leader_exit = Some(exit);
                }
                Ok(Report::Gone { leaked }) => reports.leaked = Some(leaked),
                // A keeper that is killed while it writes leaves half a line.
                Err(_) => {}
            }
            // The keeper sends nothing while the leader runs.
            self.0.leader_ended.store(true, Ordering::Relaxed);
        }
        // If the keeper died without a report, the leader is about to be killed.
        self.0.leader_ended.store(true, Ordering::Relaxed);
        reports
    }
}

/// The exit to report for a leader whose keeper died without reporting one.
fn exit_from_dead_keeper(keeper_status: Option<ExitStatus>) -> Exit {
    match keeper_status.and_then(|status| status.signal()) {
        Some(signal) => Exit::Signal(signal),
        None => Exit::NotStarted("its keeper failed".into()),
    }
}

/// Returns the keeper process, and ci-run's end of the socket to it.
fn start_keeper(spec: TreeSpec, ledger_entry: &LedgerEntry) -> io::Result<(Child, UnixStream)> {
    // `launch` has only the numbers of descriptors. Their owners must stay open until `spawn`
    // returns: `keeper_socket`, `launch_file`, `ledger_entry` and the fields of `spec`.
    let (socket, keeper_socket) = UnixStream::pair()?;
    let launch = describe_launch(&spec, ledger_entry, &keeper_socket)?;
    let launch_file = File::from(memfd_create("launch", MemfdFlags::CLOEXEC)?);
    // A positioned write leaves the file offset at 0, where the keeper starts to read.
    launch_file.write_all_at(&serde_json::to_vec(&launch)?, 0)?;

    let mut inherited_fds = vec![launch_file.as_raw_fd()];
    inherited_fds.extend(launch.descriptors());
    let mut command = helper_command(keeper::MODE, inherited_fds);
    if let Some(base_env) = spec.base_env {
        command.env_clear().envs(base_env);
    } else {
        secrets::remove_credentials(&mut command);
    }
    command
        .arg(launch_file.as_raw_fd().to_string())
        .stdin(spec.stdin)
        .stdout(spec.stdout)
        .stderr(spec.stderr);
    let keeper = command.spawn()?;
    tracing::debug!(
        keeper = keeper.id(),
        program = ?launch.argv.first().cloned().unwrap_or_default(),
        tree_id = %launch.tree_id,
        "started a process tree"
    );
    Ok((keeper, socket))
}

fn describe_launch(
    spec: &TreeSpec,
    ledger_entry: &LedgerEntry,
    keeper_socket: &UnixStream,
) -> io::Result<Launch> {
    let keep_open = descriptors_to_keep_open(spec, ledger_entry);
    // `absolute` refuses an empty path, which here means the current folder.
    let cwd = std::path::absolute(Path::new(".").join(&spec.cwd))?;
    Ok(Launch {
        argv: spec.argv.clone(),
        cwd: cwd.into(),
        env: spec.env.clone(),
        grace: spec.grace,
        open_files: open_files::original_limit(),
        tree_id: ledger_entry.tree_id,
        ledger_entry: ledger_entry.path.clone().into(),
        socket: keeper_socket.as_raw_fd(),
        control: spec.control.as_ref().map(AsRawFd::as_raw_fd),
        keep_open,
        sandbox: spec.sandbox.as_ref().map(|sandbox| sandbox.entrance()),
        trace: spec.trace.clone().map(Into::into),
        traces_connections: spec.traces_connections,
    })
}

/// The descriptors that keep the leases, the ledger entry and the sandbox alive if ci-run dies.
fn descriptors_to_keep_open(spec: &TreeSpec, ledger_entry: &LedgerEntry) -> Vec<RawFd> {
    let mut descriptors: Vec<RawFd> = spec
        .lease_handles
        .iter()
        .flat_map(LeaseHandle::descriptors)
        .collect();
    descriptors.push(ledger_entry.lock.as_raw_fd());
    if let Some(sandbox) = &spec.sandbox {
        descriptors.push(sandbox.keep_alive_descriptor());
    }
    // The keeper takes ownership of each descriptor, so it would close a duplicate twice.
    descriptors.sort_unstable();
    descriptors.dedup();
    descriptors
}
