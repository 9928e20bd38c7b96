//! Kills processes that have no keeper, by scanning `/proc` until none of them is left.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, waitpid};

use super::tree_id::TreeId;
use crate::error::{Error, Result};
use crate::host::backoff::Backoff;
use crate::host::debug_log::OrLog;
use crate::host::process::info::Process;
use crate::host::process::scan;
use crate::host::process::snapshot::ProcessSnapshot;

/// The longest grace period that a tree gets once its ci-run or its keeper is dead.
pub const MAX_ORPHAN_GRACE: Duration = Duration::from_secs(2);
/// A process that survives SIGKILL for this long is stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SCAN_INTERVAL: Duration = Duration::from_millis(100);
/// How many scans in a row must find nothing. One scan can miss a process whose parent forks and
/// exits during it.
const EMPTY_SCANS_NEEDED: u32 = 2;

/// Kills a tree of this process whose keeper has died, or that never had one. Returns when the tree
/// is gone.
///
/// The dead keeper's pid is also the id of its session, by which processes without the tree id are
/// found. The keeper must not be reaped yet, or an unrelated session could have that id.
pub fn kill_tree_without_keeper(tree_id: TreeId, keeper_pid: Option<i32>, grace: Duration) {
    let mut tree = OrphanedTree {
        keeper_pid,
        tree_ids: HashSet::from([tree_id]),
    };
    let grace = grace.min(MAX_ORPHAN_GRACE);
    // Without a timeout, this cannot fail.
    let _ = kill_until_gone(|| tree.reap_and_list_live(), grace, None);
}

/// Kills the processes that were started with all of these `NAME=VALUE` pairs, and their
/// descendants. This finds the processes that Slurm has started for a run, which have no tree id.
pub fn kill_by_environment(variables: &[String], grace: Duration) -> Result<()> {
    let is_marked = |process: &ProcessSnapshot| process.was_started_with(variables);
    let find_live = || {
        let mut members = scan::subtrees(&scan::all_processes(), is_marked, |_| true);
        members.retain(|process| process.is_alive);
        members
    };
    kill_until_gone(find_live, grace, Some(grace + KILL_TIMEOUT))?;
    Ok(())
}

struct OrphanedTree {
    keeper_pid: Option<i32>,
    /// The tree's id, and the ids of the trees that nested runs have started inside it.
    tree_ids: HashSet<TreeId>,
}

impl OrphanedTree {
    fn reap_and_list_live(&mut self) -> Vec<ProcessSnapshot> {
        let all_processes = scan::all_processes();
        let mut members =
            scan::subtrees(&all_processes, |process| self.contains(process), |_| true);
        members.retain(|process| Some(process.pid) != self.keeper_pid);
        self.remember_nested_trees(&members);
        reap_zombie_children(&members);
        members.retain(|process| process.is_alive);
        members
    }

    fn contains(&self, process: &ProcessSnapshot) -> bool {
        Some(process.session) == self.keeper_pid
            || TreeId::of(process).is_some_and(|id| self.tree_ids.contains(&id))
    }

    /// The trees of nested runs are part of this tree. Their ids are remembered, so that their
    /// processes are still found after the parents that link them to this tree have died.
    fn remember_nested_trees(&mut self, members: &[ProcessSnapshot]) {
        // A member may still have this process's own id. Adding that would kill ci-run itself.
        let enclosing_id = TreeId::of_this_process();
        for id in members.iter().filter_map(TreeId::of) {
            if Some(id) != enclosing_id {
                self.tree_ids.insert(id);
            }
        }
    }
}

/// Reaps the orphans that became children of this process and have exited.
///
/// They are reaped by pid, because waiting for any child would take exit statuses that other
/// threads are waiting for.
fn reap_zombie_children(processes: &[ProcessSnapshot]) {
    let this_pid = std::process::id() as i32;
    for process in processes {
        if !process.is_alive && process.parent == this_pid {
            waitpid(Pid::from_raw(process.pid), WaitOptions::NOHANG).or_log("reap an orphan");
        }
    }
}

/// Signals the processes that `find_live` returns, until it returns none. Each process gets SIGTERM
/// once, and SIGKILL on every scan after `grace`.
///
/// Returns all the processes that were found, oldest first. Fails if one outlives `timeout`.
pub fn kill_until_gone(
    mut find_live: impl FnMut() -> Vec<ProcessSnapshot>,
    grace: Duration,
    timeout: Option<Duration>,
) -> Result<Vec<Process>> {
    let began = Instant::now();
    let mut backoff = Backoff::up_to(MAX_SCAN_INTERVAL);
    let mut terminated = BTreeMap::new();
    let mut empty_scans = 0;
    while empty_scans < EMPTY_SCANS_NEEDED {
        let processes = find_live();
        if processes.is_empty() {
            empty_scans += 1;
        } else {
            empty_scans = 0;
        }

        let has_timed_out = timeout.is_some_and(|timeout| began.elapsed() > timeout);
        if has_timed_out && let Some(survivor) = processes.first() {
            return Err(Error::Machine(format!(
                "{}, left by a dead run, cannot be killed",
                survivor.describe()
            )));
        }

        for process in &processes {
            if let Entry::Vacant(entry) = terminated.entry(process.start_time()) {
                // The command line is read first, because it is gone once the process has exited.
                entry.insert(process.describe());
                process.terminate();
                tracing::debug!(
                    pid = process.pid,
                    name = process.name,
                    "terminated an orphan"
                );
            }
            if began.elapsed() >= grace {
                process.signal(Signal::KILL);
            }
        }
        backoff.sleep();
    }
    Ok(terminated.into_values().collect())
}
