//! Finds and terminates services, which are the processes that set-up scripts leave running.
//!
//! A service is made a child of the worker's keeper. If it were the worker's own child, it would be
//! mistaken for a process that a test has leaked.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpid, getppid, kill_process, set_child_subreaper};

use crate::host::debug_log::OrLog;
use crate::host::process::keeper;

/// How long a service has between SIGTERM and SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The result of [`run_detaching_orphans`].
pub struct Detached<T> {
    pub result: T,
    /// Whether the script has left any process running.
    pub left_service: bool,
}

/// Calls `run_script` in such a way that the keeper, not this worker, adopts the script's orphans.
pub fn run_detaching_orphans<T>(run_script: impl FnOnce() -> T) -> io::Result<Detached<T>> {
    let services_before = running_services()?;
    // An orphan goes to its nearest ancestor that is a subreaper. Above this worker, that is the
    // keeper.
    set_child_subreaper(None)?;
    let result = run_script();
    set_child_subreaper(Some(getpid()))?;
    let services_after = running_services()?;
    Ok(Detached {
        result,
        left_service: !services_after.is_subset(&services_before),
    })
}

/// Terminates all services of this worker.
///
/// If a process cannot be killed, this function gives up, and the keeper reports that process.
pub fn terminate_all() -> io::Result<()> {
    let began = Instant::now();
    let mut sent_sigterm = HashSet::new();
    loop {
        // The list is read again each time, because a service's children join it when it exits.
        let services = running_services()?;
        if services.is_empty() || began.elapsed() > GIVE_UP_AFTER {
            return Ok(());
        }
        for pid in services {
            // Sending a signal fails if the process has just exited.
            if began.elapsed() > GRACE_PERIOD {
                kill_process(pid, Signal::KILL).or_log("kill a service");
            } else if sent_sigterm.insert(pid) {
                kill_process(pid, Signal::TERM).or_log("terminate a service");
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// The keeper's live children, apart from this worker. The keeper starts only this worker, so all
/// of them descend from it.
fn running_services() -> io::Result<HashSet<Pid>> {
    let keeper = keeper_pid()?;
    let mut services = HashSet::new();
    let processes = procfs::process::all_processes().map_err(io::Error::other)?;
    for process in processes.flatten() {
        let Ok(stat) = process.stat() else {
            continue;
        };
        let is_zombie = stat.state == 'Z';
        if stat.ppid == keeper
            && !is_zombie
            && let Some(pid) = Pid::from_raw(stat.pid)
            && pid != getpid()
        {
            services.insert(pid);
        }
    }
    Ok(services)
}

fn keeper_pid() -> io::Result<i32> {
    let parent = getppid().ok_or_else(|| io::Error::other("the worker has no keeper"))?;
    let parent = parent.as_raw_pid();
    // If the keeper has died, the parent is some other process, whose children we must not signal.
    let parent_name = std::fs::read_to_string(format!("/proc/{parent}/comm"))?;
    if parent_name.trim_end().as_bytes() != keeper::PROCESS_NAME.to_bytes() {
        return Err(io::Error::other("the worker has lost its keeper"));
    }
    Ok(parent)
}
