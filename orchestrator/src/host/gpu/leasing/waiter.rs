//! Takes one request from its ticket in the machine's queue to devices that are free and healthy.
//!
//! `mod.rs` describes the steps.

use std::collections::HashSet;
use std::io;

use super::cancel::Cancel;
use super::claim_store::{ClaimStore, OwnClaim, QueueLock};
use super::local_queues::LocalPosition;
use super::policy::{self, Candidate, Claim, Decision, Request, WaitReason};
use super::pool::{DRIVER_POLL_INTERVAL, Pool};
use super::survey::DeviceSurvey;
use super::{beacons, wakeup};
use crate::error::{Error, Result};
use crate::host::gpu::devices::usage::Reading;
use crate::host::gpu::devices::{Device, MIB};
use crate::host::locks::lease_handle::LeaseHandle;
use crate::host::process::ledger;

/// The state of one request while it waits. `'p` is the lifetime of the pool.
pub struct Waiter<'p, 'r> {
    pool: &'p Pool,
    request: &'r Request,
    cancel: &'r Cancel,
    on_wait: &'r mut dyn FnMut(WaitReason),
    store: ClaimStore,
    /// The last reason that `on_wait` received.
    reported_reason: WaitReason,
}

/// The result of a successful wait.
pub struct Grant<'p> {
    pub devices: Vec<&'p Device>,
    pub beacons: LeaseHandle,
    pub claim: LeaseHandle,
}

/// The result of one attempt to get the claim granted.
enum Attempt {
    Granted(UnprobedGrant),
    Blocked(Blocked),
    Cancelled,
}

/// The queue has granted the claim, but its devices may still fail the probe.
struct UnprobedGrant {
    beacons: LeaseHandle,
    /// The UUIDs of the devices that other leases held at that moment.
    leased_uuids: HashSet<String>,
}

struct Blocked {
    reason: WaitReason,
    /// The obstacle can go away without any change in the lock folder, so the waiter has to poll.
    needs_polling: bool,
    /// A device is busy without a lease, perhaps with a process that a dead run left behind.
    has_busy_device: bool,
}

impl<'p, 'r> Waiter<'p, 'r> {
    pub fn new(
        pool: &'p Pool,
        request: &'r Request,
        cancel: &'r Cancel,
        on_wait: &'r mut dyn FnMut(WaitReason),
    ) -> Result<Self> {
        Ok(Self {
            pool,
            request,
            cancel,
            on_wait,
            store: ClaimStore::open()?,
            reported_reason: WaitReason::default(),
        })
    }

    /// Blocks until the request is granted, or returns `None` once cancelled.
    pub fn wait(mut self) -> Result<Option<Grant<'p>>> {
        let pool = self.pool;
        let request = self.request;
        let cancel = self.cancel;

        self.require_enough_devices(self.eligible_devices().len(), &[])?;
        let Some(ticket) = self.with_queue_locked(|lock| self.store.take_ticket(lock))? else {
            return Ok(None);
        };
        tracing::debug!(ticket, ?request, "a lease was requested");

        let report = |reason| self.report(ticket, reason);
        let Some(position) = pool.local_queues.await_front(request, cancel, report) else {
            return Ok(None);
        };
        let Some(own_claim) = self.enter_queue(ticket)? else {
            return Ok(None);
        };
        self.await_healthy_devices(own_claim, position)
    }

    fn enter_queue(&self, ticket: u64) -> Result<Option<OwnClaim>> {
        let enclosing_claims = ledger::enclosing_claims();
        let devices = self.eligible_devices();
        let claim = Claim {
            ticket,
            pid: std::process::id(),
            enclosing_claims,
            request: self.request.clone(),
            candidates: devices.into_iter().map(Candidate::of).collect(),
            ..Claim::default()
        };
        self.with_queue_locked(|lock| self.store.add(lock, claim))
    }

    /// Waits for a grant and probes its devices, until a grant has only healthy devices.
    fn await_healthy_devices(
        &mut self,
        mut own_claim: OwnClaim,
        position: LocalPosition,
    ) -> Result<Option<Grant<'p>>> {
        // The first grant gives up the local position, so the next waiter need not await the probe.
        let mut position = Some(position);
        loop {
            let Some(unprobed) = self.await_grant(&mut own_claim, position.take())? else {
                return Ok(None);
            };
            let devices = self.granted_devices(&own_claim.claim);
            if *self.request != Request::default() {
                self.pool.sweep();
            }

            if own_claim.claim.is_probing {
                let are_healthy = self.probe(&devices, &unprobed.leased_uuids, &own_claim.hold);
                let finish_probe = |claim: &mut Claim| {
                    claim.is_probing = false;
                    if !are_healthy {
                        // The claim waits again, and keeps its ticket.
                        claim.devices = None;
                    }
                };
                let updated =
                    self.with_queue_locked(|lock| own_claim.update(lock, finish_probe))?;
                if updated.is_none() {
                    return Ok(None);
                }
            }

            if own_claim.claim.is_granted() {
                return Ok(Some(Grant {
                    devices,
                    beacons: unprobed.beacons,
                    claim: own_claim.hold,
                }));
            }
        }
    }

    /// Probes the granted devices, and returns whether all of them are healthy.
    fn probe(
        &self,
        devices: &[&Device],
        leased_uuids: &HashSet<String>,
        hold: &LeaseHandle,
    ) -> bool {
        let pool = self.pool;
        // A device that is shared with another lease was probed for its first user.
        let idle_devices: Vec<&Device> = devices
            .iter()
            .copied()
            .filter(|device| !leased_uuids.contains(&device.uuid))
            .collect();
        pool.health
            .probe(&pool.inventory, &idle_devices, hold, self.cancel);
        devices.iter().all(|device| pool.fault(device).is_none())
    }

    /// Repeats attempts until the queue grants the claim. Returns `None` once cancelled.
    fn await_grant(
        &mut self,
        own_claim: &mut OwnClaim,
        position: Option<LocalPosition>,
    ) -> Result<Option<UnprobedGrant>> {
        loop {
            let generation = wakeup::generation();
            let blocked = match self.attempt(own_claim)? {
                Attempt::Granted(grant) => return Ok(Some(grant)),
                Attempt::Cancelled => return Ok(None),
                Attempt::Blocked(blocked) => blocked,
            };

            if let Some(position) = &position {
                position.share_wait_reason(&blocked.reason);
            }
            if blocked.reason != self.reported_reason {
                self.report(own_claim.claim.ticket, blocked.reason);
            }
            if blocked.has_busy_device {
                self.pool.sweep();
            }
            if blocked.needs_polling {
                std::thread::sleep(DRIVER_POLL_INTERVAL);
            } else {
                wakeup::await_change(generation, || self.store.snapshot());
            }
        }
    }

    fn report(&mut self, ticket: u64, reason: WaitReason) {
        tracing::debug!(ticket, "a request is waiting for {}", reason.description);
        self.reported_reason.clone_from(&reason);
        (self.on_wait)(reason);
    }

    /// Looks at the devices and the queue once, and grants the claim if that is possible now.
    fn attempt(&self, own_claim: &mut OwnClaim) -> Result<Attempt> {
        let fault = |cause| self.store.fault(cause);

        // The driver is read before the queue is locked, so that a hang there blocks no other run.
        let readings = self.read_devices();
        let Some(lock) = self.store.lock(self.cancel).map_err(fault)? else {
            return Ok(Attempt::Cancelled);
        };
        let mut others = self.other_claims(&lock, own_claim).map_err(fault)?;
        let leased_uuids: HashSet<String> = others
            .iter()
            .flat_map(Claim::granted_devices)
            .cloned()
            .collect();

        let survey = DeviceSurvey::new(self.pool, readings, &leased_uuids);
        self.require_enough_devices(survey.candidates.len() + survey.busy.len(), &survey.taken)?;
        own_claim
            .update(&lock, |claim| {
                claim.candidates.clone_from(&survey.candidates)
            })
            .map_err(fault)?;
        if self.must_await_busy_devices(&survey) {
            return Ok(Attempt::Blocked(Blocked::by_busy_devices(&survey)));
        }

        let mut decision = policy::decide(&others, &own_claim.claim);
        // The beacons can only forbid a grant, so they are read only if the stored claims allow it.
        let stored_claims_allow_grant = matches!(decision, Decision::Grant(_));
        if stored_claims_allow_grant {
            let folder = &self.store.folder;
            let deleted_claims = beacons::find_deleted_claims(folder, &others, &own_claim.claim);
            others.extend(deleted_claims);
            decision = policy::decide(&others, &own_claim.claim);
        }

        match decision {
            Decision::Grant(uuids) => Ok(Attempt::Granted(UnprobedGrant {
                beacons: self.record_grant(&lock, own_claim, uuids).map_err(fault)?,
                leased_uuids,
            })),
            Decision::Wait(reason) => {
                let mut blocked = Blocked::by_other_claims(reason, &survey);
                // The release of a lease whose file was deleted changes nothing in the lock folder.
                blocked.needs_polling |= stored_claims_allow_grant;
                Ok(Attempt::Blocked(blocked))
            }
        }
    }

    fn read_devices(&self) -> Vec<(&'p Device, Reading)> {
        self.eligible_devices()
            .into_iter()
            .map(|device| (device, self.pool.inventory.quick_reading(device)))
            .collect()
    }

    /// Makes sure that our own claim is still in the queue, and returns all the other claims.
    fn other_claims(&self, lock: &QueueLock, own_claim: &mut OwnClaim) -> io::Result<Vec<Claim>> {
        self.store.restore_if_deleted(lock, own_claim)?;
        let mut claims = self.store.live_claims()?;
        claims.retain(|claim| claim.id != own_claim.claim.id);
        Ok(claims)
    }

    /// Whether the request needs devices that are busy, regardless of the other claims.
    fn must_await_busy_devices(&self, survey: &DeviceSurvey) -> bool {
        let has_too_few_candidates = survey.candidates.len() < self.request.gpus as usize;
        has_too_few_candidates || (self.request.exclusive && survey.has_busy_device())
    }

    /// Writes the granted devices into the claim, and returns the hold on the lease's beacons.
    fn record_grant(
        &self,
        lock: &QueueLock,
        own_claim: &mut OwnClaim,
        uuids: Vec<String>,
    ) -> io::Result<LeaseHandle> {
        own_claim.update(lock, |claim| {
            claim.is_probing = self.pool.inventory.has_driver() && !uuids.is_empty();
            claim.devices = Some(uuids);
        })?;
        let claim = &own_claim.claim;
        let beacons = beacons::announce(&self.store.folder, claim)?;
        tracing::debug!(
            ticket = claim.ticket,
            gpus = ?claim.granted_devices(),
            "a lease was granted"
        );
        Ok(beacons)
    }

    /// The devices that the claim holds, in the order of the caller's mask.
    fn granted_devices(&self, claim: &Claim) -> Vec<&'p Device> {
        let all_devices = self.pool.inventory.devices();
        all_devices
            .iter()
            .filter(|device| claim.granted_devices().contains(&device.uuid))
            .collect()
    }

    /// The devices that could serve the request if they were idle.
    fn eligible_devices(&self) -> Vec<&'p Device> {
        self.pool
            .usable_for(self.request.gpus)
            .filter(|device| is_large_enough(device, self.request))
            .collect()
    }

    /// Fails if `available_count` devices are too few for the request.
    ///
    /// The error lists the devices that have a fault, and then the messages in `taken`.
    fn require_enough_devices(&self, available_count: usize, taken: &[String]) -> Result<()> {
        let wanted_count = self.request.gpus;
        if available_count >= wanted_count as usize {
            return Ok(());
        }
        let size = match self.request.memory {
            Some(bytes) => format!(" of {} MiB or more", bytes / MIB),
            None => String::new(),
        };
        let origin = self.pool.inventory.origin();
        let mut lines = vec![format!(
            "tests need {wanted_count} suitable GPU(s){size}, \
             and this machine has {available_count} ({origin})"
        )];
        lines.extend(self.pool.left_out());
        lines.extend_from_slice(taken);
        Err(Error::Machine(lines.join("\n  ")))
    }

    /// Runs `change` while the queue is locked. Returns `None` once cancelled.
    fn with_queue_locked<T>(
        &self,
        change: impl FnOnce(&QueueLock) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let fault = |cause| self.store.fault(cause);
        let Some(lock) = self.store.lock(self.cancel).map_err(fault)? else {
            return Ok(None);
        };
        let result = change(&lock).map_err(fault)?;
        Ok(Some(result))
    }
}

impl Blocked {
    fn by_busy_devices(survey: &DeviceSurvey) -> Self {
        Self {
            reason: WaitReason::for_device(survey.busy.join(" and ")),
            needs_polling: true,
            has_busy_device: survey.has_busy_device(),
        }
    }

    /// A busy or taken device that becomes free may end such a wait too.
    fn by_other_claims(mut reason: WaitReason, survey: &DeviceSurvey) -> Self {
        for busy_device in &survey.busy {
            reason.description.push_str(", or ");
            reason.description.push_str(busy_device);
        }
        Self {
            reason,
            needs_polling: survey.has_busy_device() || !survey.taken.is_empty(),
            has_busy_device: survey.has_busy_device(),
        }
    }
}

/// A device whose size is unknown counts as large enough.
fn is_large_enough(device: &Device, request: &Request) -> bool {
    match (device.memory, request.memory) {
        (Some(total), Some(wanted)) => total >= wanted,
        _ => true,
    }
}
