//! Finds processes in `/proc`, while they fork and exit.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use super::snapshot::ProcessSnapshot;

/// The most passes over `/proc` that one scan makes.
const MAX_PASSES: usize = 5;

/// Every process on the machine, zombies included.
///
/// A process can fork and exit during one pass over `/proc`, which would hide both it and its
/// child. Further passes therefore add the new pids. Each has less to read than the one before.
pub fn all_processes() -> Vec<ProcessSnapshot> {
    let mut processes = Vec::new();
    let mut seen_pids = HashSet::new();
    for _ in 0..MAX_PASSES {
        let mut new_pids = list_pids();
        new_pids.retain(|&pid| seen_pids.insert(pid));
        if new_pids.is_empty() {
            break;
        }
        processes.extend(new_pids.into_iter().filter_map(ProcessSnapshot::read));
    }
    processes
}

fn list_pids() -> Vec<i32> {
    let Ok(entries) = fs::read_dir("/proc") else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// The live descendants of a process, parents first. The caller must know that the pid has not been
/// reused.
pub fn live_descendants(pid: i32) -> Vec<ProcessSnapshot> {
    let candidates = walk_children_lists(pid).unwrap_or_else(all_processes);
    let mut descendants = subtrees(&candidates, |process| process.parent == pid, |_| true);
    descendants.retain(|process| process.is_alive);
    descendants
}

/// Reads the descendants of a process without reading the thousands of others on a large machine.
///
/// Returns `None` if the kernel does not list children, or if the walk may have missed a process.
fn walk_children_lists(pid: i32) -> Option<Vec<ProcessSnapshot>> {
    if !Path::new("/proc/thread-self/children").exists() {
        return None;
    }
    let mut descendants = read_children(pid);
    let mut next = 0;
    while let Some(parent) = descendants.get(next) {
        let children = read_children(parent.pid);
        descendants.extend(children);
        next += 1;
    }

    // A process whose parent exited during the walk has become a child of `pid`, the subreaper,
    // whose list had been read already.
    let seen_pids: HashSet<i32> = descendants.iter().map(|process| process.pid).collect();
    let has_new_child = read_children(pid)
        .iter()
        .any(|child| !seen_pids.contains(&child.pid));
    if has_new_child {
        return None;
    }
    Some(descendants)
}

fn read_children(pid: i32) -> Vec<ProcessSnapshot> {
    let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) else {
        return Vec::new();
    };
    // The kernel lists each child under the thread that started it, with a space after each pid.
    let child_pids: String = threads
        .flatten()
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    child_pids
        .split_whitespace()
        .filter_map(|child_pid| ProcessSnapshot::read(child_pid.parse().ok()?))
        .collect()
}

/// Selects the roots and their descendants, parents first.
///
/// A descendant that `include_child` refuses is left out, together with its own descendants.
pub fn subtrees(
    processes: &[ProcessSnapshot],
    is_root: impl Fn(&ProcessSnapshot) -> bool,
    include_child: impl Fn(&ProcessSnapshot) -> bool,
) -> Vec<ProcessSnapshot> {
    let mut children_by_parent: HashMap<i32, Vec<&ProcessSnapshot>> = HashMap::new();
    for process in processes {
        let siblings = children_by_parent.entry(process.parent).or_default();
        siblings.push(process);
    }

    let mut selected: Vec<&ProcessSnapshot> = processes
        .iter()
        .filter(|process| is_root(process))
        .collect();
    let mut selected_pids: HashSet<i32> = selected.iter().map(|process| process.pid).collect();
    let mut next = 0;
    while let Some(&parent) = selected.get(next) {
        for child in children_by_parent.remove(&parent.pid).unwrap_or_default() {
            // A child that is older than its parent belonged to an earlier process with that pid.
            if child.start_tick < parent.start_tick {
                continue;
            }
            if include_child(child) && selected_pids.insert(child.pid) {
                selected.push(child);
            }
        }
        next += 1;
    }
    selected.into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, parent: i32, start_tick: u64) -> ProcessSnapshot {
        ProcessSnapshot {
            pid,
            parent,
            start_tick,
            ..ProcessSnapshot::default()
        }
    }

    #[test]
    fn subtrees_leave_out_unrelated_processes_refused_branches_and_children_of_a_reused_pid() {
        let processes = [
            process(10, 1, 50),
            process(11, 10, 60),
            process(12, 11, 60),
            // This process is older than its parent.
            process(13, 10, 40),
            // These two are the refused branch.
            process(14, 10, 70),
            process(15, 14, 80),
            // This process is unrelated.
            process(20, 1, 90),
        ];
        let selected = subtrees(&processes, |root| root.pid == 10, |child| child.pid != 14);
        let pids: Vec<i32> = selected.iter().map(|process| process.pid).collect();
        assert_eq!(pids, [10, 11, 12]);
    }
}
