//! Leases on the devices that suit a stage.

use super::claims::{self, Cancel, Claims, Filed};
use super::health::{Checkup, Health};
use super::inventory::Source;
use super::queue::{self, Candidate, Claim, Decision, Request};
use super::{Device, Inventory, MIB, lost};
use crate::error::{Error, Result};
use crate::machine::{Hold, ledger};

pub struct Pool {
    inventory: Inventory,
    suitable: Vec<Device>,
    health: Health,
}

/// It ends when it is dropped and the trees that were given its holds are gone.
pub struct Lease {
    env: Vec<(String, String)>,
    devices: Vec<String>,
    /// Dropped before the claim, so that a lease which is ending does not look like a lost one.
    beacons: Hold,
    hold: Hold,
}

impl Lease {
    /// Empty where the caller's mask stays as it was.
    pub fn env(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    /// Labels for reports.
    pub fn devices(&self) -> Vec<String> {
        self.devices.clone()
    }

    pub fn holds(&self) -> Vec<Hold> {
        vec![self.beacons.clone(), self.hold.clone()]
    }
}

impl Pool {
    /// `suits` is asked about each device's name, where there is one to ask about.
    pub fn new(inventory: Inventory, suits: impl Fn(&str) -> bool) -> Self {
        let nameless = |device: &Device| matches!(inventory.source, Source::Listed) || device.fault.is_some();
        let suitable = inventory.devices().iter().filter(|it| nameless(it) || suits(&it.name)).cloned().collect();
        Self { health: Health::new(&inventory), suitable, inventory }
    }

    /// How many devices suit and are not left out.
    pub fn capacity(&self) -> usize {
        self.usable().count()
    }

    /// The variables of a lease on the first devices, up to so many, without taking one.
    pub fn sample_env(&self, count: usize) -> Vec<(String, String)> {
        let devices: Vec<_> = self.usable().take(count).collect();
        if devices.is_empty() { Vec::new() } else { self.inventory.env(&devices) }
    }

    /// The devices found stuck or dead, each with why.
    pub fn left_out(&self) -> Vec<String> {
        let line = |device| Some(format!("{} is left out: {}", self.label(device), self.health.fault(device)?));
        self.suitable.iter().filter_map(line).collect()
    }

    /// Blocks until the request is met, or returns None once cancelled. `on_wait` gets the words after "waiting for",
    /// whenever they change.
    pub fn acquire(
        &self,
        request: &Request,
        cancel: &Cancel,
        mut on_wait: impl FnMut(String),
    ) -> Result<Option<Lease>> {
        let claims = Claims::open()?;
        let fault = |cause| claims.0.fault(cause);
        let (pid, within) = (std::process::id(), ledger::enclosing_claims());
        let claim =
            Claim { pid, within, request: request.clone(), candidates: self.candidates(request)?, ..Claim::default() };
        let filed = claims.turn(cancel).and_then(|turn| turn.map(|turn| claims.file(&turn, claim)).transpose());
        let Some(mut filed) = filed.map_err(fault)? else { return Ok(None) };
        loop {
            let Some((others, beacons)) = self.await_grant(&claims, &mut filed, cancel, &mut on_wait)? else {
                return Ok(None);
            };
            let granted = |device: &&Device| filed.claim.devices.iter().flatten().any(|uuid| *uuid == device.uuid);
            let devices: Vec<&Device> = self.suitable.iter().filter(granted).collect();
            if filed.claim.checking {
                // A device that is already shared was checked for its first user.
                let held: Vec<&String> = others.iter().flat_map(|other| &other.devices).flatten().collect();
                let idle: Vec<&Device> = devices.iter().copied().filter(|it| !held.contains(&&it.uuid)).collect();
                let (inventory, health, hold) = (&self.inventory, &self.health, filed.hold.clone());
                Checkup { inventory, health, hold, cancel }.run(&idle, &mut on_wait)?;
                let sound = devices.iter().all(|device| self.health.fault(device).is_none());
                let Some(turn) = claims.turn(cancel).map_err(fault)? else { return Ok(None) };
                filed.update(&turn, |claim| claim.end_check(sound)).map_err(fault)?;
            }
            if filed.claim.devices.is_some() {
                let env =
                    if request.exclusive || devices.is_empty() { Vec::new() } else { self.inventory.env(&devices) };
                let devices = devices.iter().map(|device| self.label(device)).collect();
                return Ok(Some(Lease { env, devices, beacons, hold: filed.hold }));
            }
        }
    }

    /// Returns the other claims as they were at the grant, and the beacons of this one.
    fn await_grant(
        &self,
        claims: &Claims,
        filed: &mut Filed,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
    ) -> Result<Option<(Vec<Claim>, Hold)>> {
        let fault = |cause| claims.0.fault(cause);
        let mut said = String::new();
        loop {
            let rings = claims::rings();
            let candidates = self.candidates(&filed.claim.request)?;
            let Some(turn) = claims.turn(cancel).map_err(fault)? else { return Ok(None) };
            claims.refile_if_removed(&turn, filed).map_err(fault)?;
            filed.update(&turn, |claim| claim.candidates = candidates).map_err(fault)?;
            let mut others = claims.live().map_err(fault)?;
            others.retain(|other| other.id != filed.claim.id);
            let mut decision = queue::decide(&others, &filed.claim);
            let is_granted_by_files = matches!(decision, Decision::Grant(_));
            if is_granted_by_files {
                others.extend(lost::find(&claims.0, &others, &filed.claim));
                decision = queue::decide(&others, &filed.claim);
            }
            match decision {
                Decision::Grant(devices) => {
                    let checking = matches!(self.inventory.source, Source::Nvml(_)) && !devices.is_empty();
                    filed
                        .update(&turn, |claim| (claim.devices, claim.checking) = (Some(devices), checking))
                        .map_err(fault)?;
                    return Ok(Some((others, lost::announce(&claims.0, &filed.claim).map_err(fault)?)));
                }
                Decision::Wait(obstacle) => {
                    drop(turn);
                    if obstacle != said {
                        said.clone_from(&obstacle);
                        on_wait(obstacle);
                    }
                    if is_granted_by_files {
                        // The end of a lost lease changes no file.
                        std::thread::sleep(claims::POLL);
                    } else {
                        claims.await_change(rings);
                    }
                }
            }
        }
    }

    fn usable(&self) -> impl Iterator<Item = &Device> {
        self.suitable.iter().filter(|device| self.health.fault(device).is_none())
    }

    /// The devices that could serve a request; an error if they are too few.
    fn candidates(&self, request: &Request) -> Result<Vec<Candidate>> {
        let large_enough =
            |device: &&Device| device.memory.zip(request.memory).is_none_or(|(has, wanted)| has >= wanted);
        let found = self.usable().filter(large_enough).filter(|_| request.gpus > 0);
        let found: Vec<Candidate> = found.map(|it| Candidate { uuid: it.uuid.clone(), memory: it.memory }).collect();
        if found.len() >= request.gpus as usize {
            return Ok(found);
        }
        let size = request.memory.map(|bytes| format!(" of {} MiB or more", bytes / MIB)).unwrap_or_default();
        let (wanted, has, origin) = (request.gpus, found.len(), self.inventory.origin());
        let problem = format!("tests need {wanted} suitable GPU(s){size}, and this machine has {has} ({origin})");
        Err(Error::Machine([problem].into_iter().chain(self.left_out()).collect::<Vec<_>>().join("\n  ")))
    }

    fn label(&self, device: &Device) -> String {
        match self.inventory.source {
            Source::Simulated => format!("GPU {} (simulated {})", device.mask_id, device.name),
            Source::Nvml(_) if device.fault.is_none() => {
                format!("GPU {} ({}, {})", device.index, device.name, device.uuid)
            }
            _ => format!("GPU {} ({})", device.mask_id, device.name),
        }
    }
}
