//! Cleans up after runs that were killed together with their keepers.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::process::geteuid;

use super::entry::{Record, current_pid_namespace, open_ledger, remove_entry};
use super::kill::{MAX_ORPHAN_GRACE, kill_until_gone};
use super::tree_id::TreeId;
use crate::error::Result;
use crate::host::locks::folder::{LockFolder, is_held};
use crate::host::process::info::Process;
use crate::host::process::scan;
use crate::host::process::snapshot::ProcessSnapshot;
use crate::host::scratch;

/// How long a sweep tries to kill a process before it reports a machine fault.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(15);
/// An unlocked entry from another PID namespace is removed at this age. Its processes cannot be
/// looked for from here, so until then it is left for a sweep in its own namespace.
const FOREIGN_ENTRY_MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Kills the abandoned trees, and then removes the temporary folders of dead runs. Returns the
/// processes that were killed.
pub fn sweep() -> Result<Vec<Process>> {
    tracing::debug!("sweeping for what dead runs have left");
    let killed = kill_abandoned_trees();
    // The folders are removed even if a process could not be killed.
    scratch::remove_abandoned();
    killed
}

/// Kills what is left of the trees whose ci-run and keeper are both dead, and returns those
/// processes. Root kills the trees of all users, and other users only their own.
pub fn kill_abandoned_trees() -> Result<Vec<Process>> {
    let ledger = open_ledger()?;
    let names = ledger.names().map_err(|cause| ledger.fault(cause))?;
    let tree_ids: HashSet<TreeId> = names
        .iter()
        .filter_map(|name| id_if_abandoned(&ledger, name))
        .collect();
    if tree_ids.is_empty() {
        return Ok(Vec::new());
    }

    let find_live = || live_processes_of(&tree_ids);
    let killed = kill_until_gone(find_live, MAX_ORPHAN_GRACE, Some(SWEEP_TIMEOUT))?;
    // The entries are removed last, so that the next sweep tries again if this one fails or dies.
    for tree_id in &tree_ids {
        remove_entry(&ledger.path(&tree_id.to_string()));
    }
    tracing::debug!(
        trees = tree_ids.len(),
        processes = killed.len(),
        "killed the trees of dead runs"
    );
    Ok(killed)
}

/// Returns the entry's tree id if this process should kill that tree. Also removes the entry if it
/// is an expired one from another PID namespace.
fn id_if_abandoned(ledger: &LockFolder, name: &str) -> Option<TreeId> {
    let tree_id = TreeId::from_file_name(name)?;
    let file = ledger.open_read_only(name).ok()?;
    let metadata = file.metadata().ok()?;

    let user = geteuid();
    let may_kill = user.is_root() || metadata.uid() == user.as_raw();
    if !may_kill || is_held(&file).ok()? {
        return None;
    }
    // A sweep that runs inside an abandoned tree must not kill itself.
    if TreeId::of_this_process() == Some(tree_id) {
        return None;
    }
    if Record::read(&file)?.pid_namespace == current_pid_namespace() {
        return Some(tree_id);
    }

    let age = metadata.modified().ok()?.elapsed().ok()?;
    if age > FOREIGN_ENTRY_MAX_AGE {
        remove_entry(&ledger.path(name));
    }
    None
}

fn live_processes_of(tree_ids: &HashSet<TreeId>) -> Vec<ProcessSnapshot> {
    let has_listed_id =
        |process: &ProcessSnapshot| TreeId::of(process).is_some_and(|id| tree_ids.contains(&id));
    // A descendant with another id belongs to a nested run, and has its own keeper or entry.
    let has_no_id = |process: &ProcessSnapshot| TreeId::of(process).is_none();
    let mut processes = scan::subtrees(&scan::all_processes(), has_listed_id, has_no_id);
    processes.retain(|process| process.is_alive);
    processes
}
