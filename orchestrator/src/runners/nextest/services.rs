//! The processes that set-up scripts leave running.
//!
//! They become children of the worker's keeper. As the worker's own, they would pass for what a test left behind.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpid, getppid, kill_process, set_child_subreaper};

/// How long a service gets to end before it is killed.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// Runs a script so that the keeper adopts its orphans. Also says whether there were any.
pub fn detaching<T>(run: impl FnOnce() -> T) -> io::Result<(T, bool)> {
    let before = running()?;
    set_child_subreaper(None)?;
    let result = run();
    set_child_subreaper(Some(getpid()))?;
    Ok((result, !running()?.is_subset(&before)))
}

/// Gives up on a process that cannot be killed. The keeper reports that one.
pub fn end_all() -> io::Result<()> {
    let began = Instant::now();
    let mut asked = HashSet::new();
    loop {
        let left = running()?;
        if left.is_empty() || began.elapsed() > GRACE * 2 {
            return Ok(());
        }
        // A service's own children turn up here once it has ended. A signal fails if its process just has.
        for pid in left {
            if began.elapsed() > GRACE {
                kill_process(pid, Signal::KILL).ok();
            } else if asked.insert(pid) {
                kill_process(pid, Signal::TERM).ok();
            }
        }
        std::thread::sleep(POLL);
    }
}

/// The keeper's other live children. It starts only this worker, so they all descend from this worker.
fn running() -> io::Result<HashSet<Pid>> {
    let keeper = getppid()
        .ok_or_else(|| io::Error::other("the worker has no keeper"))?
        .as_raw_pid();
    // If the keeper had died, the parent would be some other process, whose children are not ours to signal.
    let name = std::fs::read_to_string(format!("/proc/{keeper}/comm"))?;
    if name.trim_end() != "ci-run-keeper" {
        return Err(io::Error::other("the worker has lost its keeper"));
    }
    let processes = procfs::process::all_processes().map_err(io::Error::other)?;
    let states = processes.filter_map(|process| process.ok()?.stat().ok());
    let children = states.filter(|stat| stat.ppid == keeper && stat.state != 'Z');
    Ok(children
        .filter_map(|stat| Pid::from_raw(stat.pid))
        .filter(|&pid| pid != getpid())
        .collect())
}
