//! Keeps a lease visible to other runs even if its claim's file is deleted from the lock folder.
//!
//! A lease holds one beacon (see `locks::beacon`) for itself, and one for each of its devices and
//! named locks. A beacon is named `FOLDER/CLAIM_ID/PID/RESOURCE`. Such names have a short maximum
//! length, so the folder's path, the UUIDs and the names of locks are hashed.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::policy::Claim;
use crate::host::hash::hash;
use crate::host::locks::folder::LockFolder;
use crate::host::locks::lease_handle::{LeaseFiles, LeaseHandle};
use crate::host::locks::socket_names;

/// The resource that stands for the lease itself, unless the lease is exclusive.
const ORDINARY_LEASE: &str = "lease";
/// The resource that stands for an exclusive lease itself.
const EXCLUSIVE_LEASE: &str = "exclusive";

/// The parts of a beacon's name that follow the folder.
struct BeaconName<'a> {
    claim_id: u64,
    pid: u32,
    resource: &'a str,
}

/// Creates the beacons of a claim that has just been granted. They last as long as the hold.
pub fn announce(folder: &LockFolder, claim: &Claim) -> io::Result<LeaseHandle> {
    let prefix = folder_prefix(folder);
    let mut files = Vec::new();
    for resource in resources_of(claim) {
        let name = format!("{prefix}{}/{}/{resource}", claim.id, claim.pid);
        if let Some(file) = socket_names::try_bind(&name)? {
            files.push(file);
        }
    }

    // Unlike the claim's file, the beacons exist only while the claim is granted. Their end is
    // therefore the moment to log the release.
    let ticket = claim.ticket;
    let log_release = move || tracing::debug!(ticket, "a lease was released");
    Ok(LeaseHandle(Arc::new(LeaseFiles {
        files,
        claim: None,
        on_release: Some(Box::new(log_release)),
    })))
}

/// Rebuilds the claims of the leases that have beacons, but are not among `stored_claims`.
///
/// A hash cannot be reversed, so a rebuilt claim has only the devices and locks that
/// `waiting_claim` could use. It counts as holding those devices whole.
pub fn find_deleted_claims(
    folder: &LockFolder,
    stored_claims: &[Claim],
    waiting_claim: &Claim,
) -> Vec<Claim> {
    let mut deleted_claims = BTreeMap::<u64, Claim>::new();
    for name in socket_names::list_bound(&folder_prefix(folder)) {
        let Some(name) = BeaconName::parse(&name) else {
            continue;
        };
        let is_stored = stored_claims.iter().any(|claim| claim.id == name.claim_id);
        if is_stored || name.claim_id == waiting_claim.id {
            continue;
        }
        let deleted_claim = deleted_claims.entry(name.claim_id).or_insert(Claim {
            id: name.claim_id,
            pid: name.pid,
            ..Claim::default()
        });
        add_resource(deleted_claim, name.resource, waiting_claim);
    }
    deleted_claims.into_values().collect()
}

impl<'a> BeaconName<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let parts: Vec<&str> = name.split('/').collect();
        let [claim_id, pid, resource] = parts[..] else {
            return None;
        };
        Some(Self {
            claim_id: claim_id.parse().ok()?,
            pid: pid.parse().ok()?,
            resource,
        })
    }
}

fn resources_of(claim: &Claim) -> Vec<String> {
    let lease_itself = if claim.request.exclusive {
        EXCLUSIVE_LEASE
    } else {
        ORDINARY_LEASE
    };
    let mut resources = vec![lease_itself.to_owned()];
    for uuid in claim.granted_devices() {
        resources.push(device_resource(uuid));
    }
    for lock in &claim.request.locks {
        resources.push(lock_resource(lock));
    }
    resources
}

/// Marks `deleted_claim` as granted, and adds `resource` to it if that concerns `waiting_claim`.
fn add_resource(deleted_claim: &mut Claim, resource: &str, waiting_claim: &Claim) {
    if resource == EXCLUSIVE_LEASE {
        deleted_claim.request.exclusive = true;
    }
    for lock in &waiting_claim.request.locks {
        if lock_resource(lock) == resource {
            deleted_claim.request.locks.push(lock.clone());
        }
    }
    let granted_devices = deleted_claim.devices.get_or_insert_default();
    for device in &waiting_claim.candidates {
        if device_resource(&device.uuid) == resource {
            granted_devices.push(device.uuid.clone());
        }
    }
}

fn folder_prefix(folder: &LockFolder) -> String {
    let path_hash = hash(&folder.path("").to_string_lossy());
    format!("{path_hash}/")
}

fn device_resource(uuid: &str) -> String {
    hash(&("device", uuid))
}

fn lock_resource(lock: &str) -> String {
    hash(&("lock", lock))
}
