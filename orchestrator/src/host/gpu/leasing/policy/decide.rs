//! Decides whether a claim is granted now, and with which devices.
//!
//! A request gets everything that it needs at once or nothing, so there is no deadlock. Waiting
//! requests are served in ticket order. A request that does not fit yet may be overtaken by the
//! next few. Against all later ones it reserves the devices that it waits for, so none starves.

use super::claim::{Candidate, Claim};
use super::wait_reason::WaitReason;

/// How many later requests may take the idle devices that a larger request has reserved.
pub const MAX_OVERTAKERS: u64 = 16;

/// The answer for one waiting claim.
#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    /// The claim gets the devices with these UUIDs.
    Grant(Vec<String>),
    Wait(WaitReason),
}

/// The devices that a claim holds, is about to get, or has reserved.
struct Allocation<'a> {
    claim: &'a Claim,
    devices: Vec<String>,
    /// This is set if the claim must go on waiting. Its devices are then only reserved.
    wait_reason: Option<WaitReason>,
}

/// How well a device suits a claim. Lower is better, so every `Fits` comes before any `Busy`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The tightest fit comes first, which keeps whole devices free for requests that need them.
    Fits { free_bytes: u64 },
    /// A waiting request reserves the busy devices that have gone longest without a new user.
    /// Nobody joins a reserved device, so it remains the request's choice until it is free.
    Busy { newest_ticket: u64 },
}

/// Decides about the waiting `claim`, given all the other claims on the machine.
pub fn decide(others: &[Claim], claim: &Claim) -> Decision {
    let mut allocations: Vec<Allocation> = others
        .iter()
        .filter(|other| other.is_granted())
        .map(Allocation::of_granted)
        .collect();

    // Earlier waiters are allocated first, so the order in which waiters wake does not matter.
    let mut earlier_waiters: Vec<&Claim> = others
        .iter()
        .filter(|other| !other.is_granted() && other.ticket < claim.ticket)
        .collect();
    earlier_waiters.sort_by_key(|waiter| waiter.ticket);
    for waiter in earlier_waiters {
        let allocation = allocate(waiter, &allocations);
        allocations.push(allocation);
    }

    let allocation = allocate(claim, &allocations);
    match allocation.wait_reason {
        None => Decision::Grant(allocation.devices),
        Some(reason) => Decision::Wait(reason),
    }
}

impl<'a> Allocation<'a> {
    fn of_granted(claim: &'a Claim) -> Self {
        Self {
            claim,
            devices: claim.granted_devices().to_vec(),
            wait_reason: None,
        }
    }

    fn is_reservation(&self) -> bool {
        self.wait_reason.is_some()
    }

    /// Whether `claim` has to take this allocation into account.
    ///
    /// A nested run uses the lease of the test around it, so that lease is no rival. Nor may the
    /// nested run queue behind outside requests, which may be waiting for that very lease.
    fn is_rival_of(&self, claim: &Claim) -> bool {
        if claim.enclosing_claims.contains(&self.claim.id) {
            return false;
        }
        !self.is_reservation() || self.claim.enclosing_claims == claim.enclosing_claims
    }

    fn may_be_overtaken_by(&self, claim: &Claim) -> bool {
        let tickets_later = claim.ticket.saturating_sub(self.claim.ticket);
        self.is_reservation() && tickets_later <= MAX_OVERTAKERS
    }

    fn includes(&self, device: &Candidate) -> bool {
        self.devices.contains(&device.uuid)
    }
}

/// Works out which devices a waiting claim gets or, if it must go on waiting, which it reserves.
fn allocate<'a>(claim: &'a Claim, allocations: &[Allocation]) -> Allocation<'a> {
    let mut rivals: Vec<&Allocation> = allocations
        .iter()
        .filter(|allocation| allocation.is_rival_of(claim))
        .collect();

    // A claim that waits for a lock or for exclusive access reserves no devices.
    if let Some(reason) = rivals.iter().find_map(|rival| conflict(claim, rival.claim)) {
        return Allocation {
            claim,
            devices: Vec::new(),
            wait_reason: Some(reason),
        };
    }
    if claim.request.exclusive {
        let all_candidates = claim.candidates.iter().map(|device| device.uuid.clone());
        return Allocation {
            claim,
            devices: all_candidates.collect(),
            wait_reason: None,
        };
    }

    rivals.retain(|rival| !rival.may_be_overtaken_by(claim));
    allocate_best_devices(claim, &rivals)
}

/// The reason, apart from devices, why `claim` and `rival` cannot both be granted.
fn conflict(claim: &Claim, rival: &Claim) -> Option<WaitReason> {
    if rival.excludes(claim) {
        return Some(WaitReason::behind_exclusive(claim, rival));
    }
    if claim.excludes(rival) {
        return Some(WaitReason::for_whole_machine(claim, rival));
    }
    let common_lock = claim
        .request
        .locks
        .iter()
        .find(|lock| rival.request.locks.contains(lock))?;
    Some(WaitReason::for_lock(claim, rival, common_lock))
}

fn allocate_best_devices<'a>(claim: &'a Claim, rivals: &[&Allocation]) -> Allocation<'a> {
    let mut ranked: Vec<(Rank, &Candidate)> = claim
        .candidates
        .iter()
        .map(|device| (rank(device, claim, rivals), device))
        .collect();
    // The sort is stable, so devices of equal rank stay in the claim's order of preference.
    ranked.sort_by_key(|(rank, _)| *rank);

    let wanted_count = claim.request.gpus as usize;
    let devices = ranked
        .iter()
        .take(wanted_count)
        .map(|(_, device)| device.uuid.clone())
        .collect();
    let free_count = ranked
        .iter()
        .filter(|(rank, _)| matches!(rank, Rank::Fits { .. }))
        .count();
    let wait_reason = if free_count < wanted_count {
        let in_the_way = rivals_on_candidates(claim, rivals);
        Some(WaitReason::for_gpus(claim, &in_the_way, free_count))
    } else {
        None
    };
    Allocation {
        claim,
        devices,
        wait_reason,
    }
}

fn rank(device: &Candidate, claim: &Claim, rivals: &[&Allocation]) -> Rank {
    let users: Vec<&Claim> = rivals
        .iter()
        .filter(|rival| rival.includes(device))
        .map(|rival| rival.claim)
        .collect();
    let Some(newest_ticket) = users.iter().map(|user| user.ticket).max() else {
        // An unused device fits any request, and is the loosest fit of all.
        return Rank::Fits {
            free_bytes: u64::MAX,
        };
    };
    if let Some(wanted_bytes) = claim.request.memory
        && let Some(free_bytes) = memory_left_to_share(device, &users)
        && wanted_bytes <= free_bytes
    {
        return Rank::Fits { free_bytes };
    }
    Rank::Busy { newest_ticket }
}

/// Returns `None` if the device is never shared, is overbooked, or has a user that takes it whole.
fn memory_left_to_share(device: &Candidate, users: &[&Claim]) -> Option<u64> {
    let mut free_bytes = device.shareable_memory?;
    for user in users {
        free_bytes = free_bytes.checked_sub(user.memory_share()?)?;
    }
    Some(free_bytes)
}

/// The claims of the rivals that hold or reserve a device which `claim` could use.
fn rivals_on_candidates<'a>(claim: &Claim, rivals: &[&Allocation<'a>]) -> Vec<&'a Claim> {
    rivals
        .iter()
        .filter(|rival| claim.candidates.iter().any(|device| rival.includes(device)))
        .map(|rival| rival.claim)
        .collect()
}
