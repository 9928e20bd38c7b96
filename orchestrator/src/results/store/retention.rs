//! Removes expired objects from the store, about once a day. A failure here never fails a command.

use std::collections::HashSet;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::expiry::{self, Group};
use super::layout::{KINDS, PULLS, TRUSTED, UPKEEP};
use crate::error::{Error, Result};
use crate::host::store::{Entry, Store};
use crate::host::streams::eprint_line;
use crate::host::{clock, signals};

/// The object under `upkeep/` whose time is that of the last clean-up.
const MARKER: &str = "last-clean-up";
const INTERVAL: SignedDuration = SignedDuration::from_hours(24);
/// The longest that a clean-up may delay a command's exit.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// After deleting for this long, a command leaves the rest of a backlog to the next.
const DELETION_TIME: Duration = Duration::from_secs(10);
/// The most that S3 deletes in one request.
const BATCH_SIZE: usize = 1000;

/// `versioned` is everything under the layout's version.
pub fn clean_up_if_due(versioned: &Store, days: u32) {
    if signals::was_received() {
        return;
    }
    let (sender, receiver) = mpsc::channel();
    let signal_sender = sender.clone();
    signals::listen(move |_| signal_sender.send(Ok(())).is_ok()).ok();
    let versioned = versioned.clone();
    std::thread::spawn(move || sender.send(clean_up(&versioned, days)).ok());

    let problem = match clock::recv_timeout(&receiver, TIME_LIMIT) {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.message(),
        Err(_) => format!("it took over {} s", TIME_LIMIT.as_secs()),
    };
    eprint_line(&format!(
        "warning: the store's clean-up is left for another day: {problem}"
    ));
}

fn clean_up(versioned: &Store, days: u32) -> Result<()> {
    let upkeep = versioned.under(TRUSTED).under(UPKEEP);
    // This machine's clock only decides whether to look. The store's clock decides what is old.
    let last_clean_up = marker_time(&upkeep)?;
    if last_clean_up.is_some_and(|time| Timestamp::now().duration_since(time).abs() < INTERVAL) {
        return Ok(());
    }
    upkeep.put(
        MARKER,
        b"The time of this object is that of the last clean-up.\n",
    )?;
    let now = marker_time(&upkeep)?;
    let now = now.ok_or_else(|| Error::Machine("the store does not list a new object".into()))?;
    let kept_time = SignedDuration::from_hours(24 * i64::from(days));
    let cutoff = now.checked_sub(kept_time).unwrap_or(Timestamp::MIN);

    let is_finished = remove_expired(versioned, cutoff)?;
    if !is_finished {
        // Without the marker, the next command carries on.
        upkeep.delete(MARKER)?;
    }
    Ok(())
}

/// Returns `false` if it stopped after [`DELETION_TIME`].
fn remove_expired(versioned: &Store, cutoff: Timestamp) -> Result<bool> {
    let mut prefixes = vec![PULLS.to_owned()];
    for kind in KINDS {
        prefixes.push(format!("{TRUSTED}/{kind}"));
    }
    let mut time_spent = Duration::ZERO;
    for prefix in prefixes {
        let expired = expiry::expired_groups(list(versioned, &prefix)?, cutoff);
        let (lone_objects, groups): (Vec<_>, Vec<_>) =
            expired.into_iter().partition(Group::is_lone_object);
        let lone_keys: Vec<_> = lone_objects.into_iter().map(|group| group.prefix).collect();
        remove(versioned, &lone_keys)?;
        for group in groups {
            if time_spent > DELETION_TIME {
                return Ok(false);
            }
            let start = Instant::now();
            remove_unless_revived(versioned, group, cutoff)?;
            time_spent += start.elapsed();
        }
    }
    Ok(true)
}

fn marker_time(upkeep: &Store) -> Result<Option<Timestamp>> {
    let entries = upkeep.list("")?;
    let marker = entries.iter().find(|entry| entry.name == MARKER);
    Ok(marker.map(|marker| marker.modified))
}

/// The objects below the prefix, with names that include it.
fn list(versioned: &Store, prefix: &str) -> Result<Vec<Entry>> {
    let mut entries = versioned.list(prefix)?;
    for entry in &mut entries {
        entry.name = format!("{prefix}/{}", entry.name);
    }
    Ok(entries)
}

/// Lists the group again first, since a job may have come back to it during the long listing.
fn remove_unless_revived(versioned: &Store, group: Group, cutoff: Timestamp) -> Result<()> {
    let groups = expiry::expired_groups(list(versioned, &group.prefix)?, cutoff);
    let still_expired: HashSet<_> = groups.into_iter().flat_map(|group| group.keys).collect();
    let mut keys = group.keys;
    keys.retain(|key| still_expired.contains(key));
    remove(versioned, &keys)
}

fn remove(versioned: &Store, keys: &[String]) -> Result<()> {
    for batch in keys.chunks(BATCH_SIZE) {
        tracing::debug!(
            first = batch[0],
            count = batch.len(),
            "removing expired objects"
        );
        versioned.delete_all(batch)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::store::open_folder;

    #[test]
    fn a_run_that_a_job_has_come_back_to_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let store = open_folder(folder.path()).unwrap();
        let plan = "trusted/runs/r1/plan";
        store.put(plan, b"").unwrap();
        let file = std::fs::File::open(folder.path().join(plan)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        let cutoff = Timestamp::now() - INTERVAL;
        let mut expired = expiry::expired_groups(list(&store, TRUSTED).unwrap(), cutoff);

        store.put("trusted/runs/r1/claim", b"").unwrap();
        remove_unless_revived(&store, expired.remove(0), cutoff).unwrap();

        assert_eq!(store.list(TRUSTED).unwrap().len(), 2);
    }
}
