//! One request, from its ticket in the machine's queue to devices that are free and sound.

use std::collections::HashSet;
use std::io;

use super::claims::{self, Cancel, Claims, Filed};
use super::health::{Company, Standing};
use super::lines::Place;
use super::pool::DRIVER_POLL;
use super::queue::{self, Candidate, Claim, Decision, Request};
use super::usage::Reading;
use super::{Device, MIB, Pool, lost};
use crate::error::{Error, Result};
use crate::host::locks::folder::Hold;
use crate::host::process::ledger;

pub struct Waiter<'w> {
    pool: &'w Pool,
    request: &'w Request,
    cancel: &'w Cancel,
    claims: Claims,
    /// What it last said that it waits for.
    said: String,
}

pub struct Grant<'p> {
    pub devices: Vec<&'p Device>,
    pub beacons: Hold,
    pub hold: Hold,
}

/// The devices that could serve a request, by what keeps them from it apart from leases.
#[derive(Default)]
struct Survey {
    /// The idlest first.
    candidates: Vec<Candidate>,
    /// The words after "waiting for", for each device that is not free yet.
    busy: Vec<String>,
    /// A line for each device that a stranger's program has kept for too long.
    taken: Vec<String>,
}

/// What one look at the queue came to.
enum Look {
    Cancelled,
    /// With the UUIDs of the devices that other leases hold.
    Granted {
        beacons: Hold,
        leased: HashSet<String>,
    },
    /// `changes_no_file` says that the obstacle can go with no sign in the lock folder.
    Blocked {
        obstacle: String,
        changes_no_file: bool,
        has_busy_device: bool,
    },
}

impl<'w> Waiter<'w> {
    pub fn new(pool: &'w Pool, request: &'w Request, cancel: &'w Cancel) -> Result<Self> {
        Ok(Self {
            pool,
            request,
            cancel,
            claims: Claims::open()?,
            said: String::new(),
        })
    }

    /// `None` once cancelled.
    pub fn wait(mut self, on_wait: &mut impl FnMut(String)) -> Result<Option<Grant<'w>>> {
        self.require(self.suitable().len(), &[])?;
        let Some(ticket) = self.in_turn(|turn| self.claims.take_ticket(turn))? else {
            return Ok(None);
        };
        let mut first_news = |obstacle: String| {
            self.said.clone_from(&obstacle);
            on_wait(obstacle);
        };
        let Some(place) = self
            .pool
            .lines
            .reach_front(self.request, self.cancel, &mut first_news)
        else {
            return Ok(None);
        };
        let claim = Claim {
            ticket,
            pid: std::process::id(),
            within: ledger::enclosing_claims(),
            request: self.request.clone(),
            candidates: self.suitable().into_iter().map(candidate).collect(),
            ..Claim::default()
        };
        let Some(mut filed) = self.in_turn(|turn| self.claims.file(turn, claim))? else {
            return Ok(None);
        };

        let mut place = Some(place);
        loop {
            let Some((beacons, leased)) = self.await_grant(&mut filed, place.take(), on_wait)?
            else {
                return Ok(None);
            };
            let is_granted = |device: &&Device| {
                filed
                    .claim
                    .devices
                    .iter()
                    .flatten()
                    .any(|uuid| *uuid == device.uuid)
            };
            let devices: Vec<&Device> = self
                .pool
                .inventory
                .devices()
                .iter()
                .filter(is_granted)
                .collect();
            if *self.request != Request::default() {
                self.pool.sweep();
            }
            if filed.claim.checking {
                // A device that is already shared was probed for its first user.
                let idle: Vec<&Device> = devices
                    .iter()
                    .copied()
                    .filter(|it| !leased.contains(&it.uuid))
                    .collect();
                self.pool
                    .health
                    .probe(&self.pool.inventory, &idle, &filed.hold, self.cancel);
                let is_sound = devices
                    .iter()
                    .all(|device| self.pool.health.fault(device).is_none());
                if self
                    .in_turn(|turn| filed.update(turn, |claim| claim.end_check(is_sound)))?
                    .is_none()
                {
                    return Ok(None);
                }
            }
            if filed.claim.devices.is_some() {
                return Ok(Some(Grant {
                    devices,
                    beacons,
                    hold: filed.hold,
                }));
            }
        }
    }

    fn await_grant(
        &mut self,
        filed: &mut Filed,
        place: Option<Place>,
        on_wait: &mut impl FnMut(String),
    ) -> Result<Option<(Hold, HashSet<String>)>> {
        loop {
            let rings = claims::rings();
            match self.look(filed)? {
                Look::Cancelled => return Ok(None),
                Look::Granted { beacons, leased } => return Ok(Some((beacons, leased))),
                Look::Blocked {
                    obstacle,
                    changes_no_file,
                    has_busy_device,
                } => {
                    place.iter().for_each(|place| place.report(&obstacle));
                    if obstacle != self.said {
                        self.said.clone_from(&obstacle);
                        on_wait(obstacle);
                    }
                    if has_busy_device {
                        self.pool.sweep();
                    }
                    if changes_no_file {
                        std::thread::sleep(DRIVER_POLL);
                    } else {
                        self.claims.await_change(rings);
                    }
                }
            }
        }
    }

    fn look(&self, filed: &mut Filed) -> Result<Look> {
        let fault = |cause| self.claims.0.fault(cause);
        // Outside the turn, so that a driver that hangs holds up no other run.
        let readings = self
            .suitable()
            .into_iter()
            .map(|device| (device, self.pool.inventory.glance(device)))
            .collect();
        let Some(turn) = self.claims.turn(self.cancel).map_err(fault)? else {
            return Ok(Look::Cancelled);
        };
        self.claims.refile_if_removed(&turn, filed).map_err(fault)?;
        let mut others = self.claims.live().map_err(fault)?;
        others.retain(|other| other.id != filed.claim.id);

        let leased: HashSet<String> = others
            .iter()
            .flat_map(|other| &other.devices)
            .flatten()
            .cloned()
            .collect();
        let Survey {
            candidates,
            busy,
            taken,
        } = self.survey(readings, &leased);
        self.require(candidates.len() + busy.len(), &taken)?;
        let has_busy_device = !busy.is_empty();
        let lacks_devices = candidates.len() < self.request.gpus as usize
            || self.request.exclusive && has_busy_device;
        filed
            .update(&turn, |claim| claim.candidates = candidates)
            .map_err(fault)?;
        if lacks_devices {
            return Ok(Look::Blocked {
                obstacle: busy.join(" and "),
                changes_no_file: true,
                has_busy_device,
            });
        }

        let mut decision = queue::decide(&others, &filed.claim);
        let is_granted_by_files = matches!(decision, Decision::Grant(_));
        if is_granted_by_files {
            others.extend(lost::find(&self.claims.0, &others, &filed.claim));
            decision = queue::decide(&others, &filed.claim);
        }
        match decision {
            Decision::Grant(devices) => {
                let grant = |claim: &mut Claim| {
                    claim.checking = self.pool.inventory.has_driver() && !devices.is_empty();
                    claim.devices = Some(devices);
                };
                filed.update(&turn, grant).map_err(fault)?;
                Ok(Look::Granted {
                    beacons: lost::announce(&self.claims.0, &filed.claim).map_err(fault)?,
                    leased,
                })
            }
            Decision::Wait(obstacle) => Ok(Look::Blocked {
                obstacle: [vec![obstacle], busy].concat().join(", or "),
                changes_no_file: is_granted_by_files || has_busy_device || !taken.is_empty(),
                has_busy_device,
            }),
        }
    }

    fn survey(&self, readings: Vec<(&Device, Reading)>, leased: &HashSet<String>) -> Survey {
        let health = &self.pool.health;
        let mut survey = Survey::default();
        let mut free = Vec::new();
        for (device, reading) in readings {
            if leased.contains(&device.uuid) {
                health.note_leased(device);
                free.push((Default::default(), device));
                continue;
            }
            match health.standing(device, &reading, Company::Nobody) {
                Standing::Free => free.push((
                    reading
                        .and_then(Result::ok)
                        .unwrap_or_default()
                        .load(device),
                    device,
                )),
                Standing::Busy(obstacle) => survey.busy.push(obstacle),
                Standing::Unavailable(_) if health.fault(device).is_some() => {}
                Standing::Unavailable(why) => {
                    survey.taken.push(self.pool.say_left_out(device, &why))
                }
            }
        }
        free.sort_by_key(|(load, _)| *load);
        survey.candidates = free
            .into_iter()
            .map(|(_, device)| candidate(device))
            .collect();
        survey
    }

    /// The devices that could serve the request if nothing were on them.
    fn suitable(&self) -> Vec<&'w Device> {
        let Request { gpus, memory, .. } = *self.request;
        let is_large_enough = |device: &&Device| {
            device
                .memory
                .zip(memory)
                .is_none_or(|(has, wanted)| has >= wanted)
        };
        self.pool.usable_for(gpus).filter(is_large_enough).collect()
    }

    /// An error if `count` devices are too few.
    fn require(&self, count: usize, taken: &[String]) -> Result<()> {
        let wanted = self.request.gpus;
        if count >= wanted as usize {
            return Ok(());
        }
        let size = self
            .request
            .memory
            .map(|bytes| format!(" of {} MiB or more", bytes / MIB))
            .unwrap_or_default();
        let origin = self.pool.inventory.origin();
        let problem = format!(
            "tests need {wanted} suitable GPU(s){size}, and this machine has {count} ({origin})"
        );
        Err(Error::Machine(
            [&[problem], &self.pool.left_out()[..], taken]
                .concat()
                .join("\n  "),
        ))
    }

    /// Changes the queue. `None` once cancelled.
    fn in_turn<T>(&self, change: impl FnOnce(&claims::Turn) -> io::Result<T>) -> Result<Option<T>> {
        let changed = self
            .claims
            .turn(self.cancel)
            .and_then(|turn| turn.as_ref().map(change).transpose());
        changed.map_err(|cause| self.claims.0.fault(cause))
    }
}

fn candidate(device: &Device) -> Candidate {
    Candidate {
        uuid: device.uuid.clone(),
        memory: device.memory.filter(|_| !device.is_exclusive_process),
    }
}
