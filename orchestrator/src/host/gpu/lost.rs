//! Leases whose claims have been removed from the lock folder while they were held.
//!
//! A lease lights one beacon for itself and one for each thing that it holds, named `FOLDER/CLAIM/PID/THING`.

use std::collections::BTreeMap;
use std::io;

use super::queue::Claim;
use crate::host::hash::hash;
use crate::host::locks::beacon;
use crate::host::locks::folder::{Folder, Hold};

const ITSELF: &str = "lease";
const EXCLUSIVE: &str = "exclusive";

/// Beacons have short names, so paths, UUIDs and the names of locks are hashed.
fn folder_name(folder: &Folder) -> String {
    hash(&folder.path("").to_string_lossy())
}

fn device_name(uuid: &str) -> String {
    hash(&("device", uuid))
}

fn lock_name(lock: &str) -> String {
    hash(&("lock", lock))
}

/// For a claim that has just been granted.
pub fn announce(folder: &Folder, claim: &Claim) -> io::Result<Hold> {
    let mut things = vec![
        if claim.request.exclusive {
            EXCLUSIVE
        } else {
            ITSELF
        }
        .to_owned(),
    ];
    things.extend(claim.devices.iter().flatten().map(|uuid| device_name(uuid)));
    things.extend(claim.request.locks.iter().map(|lock| lock_name(lock)));
    let mut files = Vec::new();
    for thing in things {
        files.extend(beacon::light(&format!(
            "{}/{}/{}/{thing}",
            folder_name(folder),
            claim.id,
            claim.pid
        ))?);
    }
    Ok(Hold::of(files))
}

/// The leases that are not among `filed`, as far as they concern `asker`. Each counts as holding its devices whole.
pub fn find(folder: &Folder, filed: &[Claim], asker: &Claim) -> Vec<Claim> {
    let mut lost = BTreeMap::<u64, Claim>::new();
    for name in beacon::lit(&format!("{}/", folder_name(folder))) {
        let [id, pid, thing] = name.split('/').collect::<Vec<_>>()[..] else {
            continue;
        };
        let (Ok(id), Ok(pid)) = (id.parse(), pid.parse()) else {
            continue;
        };
        if id == asker.id || filed.iter().any(|claim| claim.id == id) {
            continue;
        }
        let claim = lost.entry(id).or_insert(Claim {
            id,
            pid,
            ..Claim::default()
        });
        claim.request.exclusive |= thing == EXCLUSIVE;
        claim.request.locks.extend(
            asker
                .request
                .locks
                .iter()
                .filter(|lock| lock_name(lock) == thing)
                .cloned(),
        );
        let devices = asker
            .candidates
            .iter()
            .map(|device| &device.uuid)
            .filter(|uuid| device_name(uuid) == thing);
        claim
            .devices
            .get_or_insert_default()
            .extend(devices.cloned());
    }
    lost.into_values().collect()
}
