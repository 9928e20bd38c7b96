//! What this run has learnt about each real device: whether it works, and what else is on it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::usage::{self, Obstacle, Reading, SLACK, Usage};
use super::{Cancel, Device, Inventory, MIB, cuda, holders};
use crate::error::{Error, Result};
use crate::host::clock::Stopwatch;
use crate::host::locks::folder::Hold;

const PATIENCE: Duration = Duration::from_secs(60);
/// An obstacle that was last seen longer ago than this may have gone and come again.
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// How long memory gets to come back where it cannot be told from what is in use for good.
pub const TIME_TO_SETTLE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Record {
    /// `None` until the device has been seen with no lease on it, and has settled.
    least_unowned: Option<u64>,
    /// The driver lists the programs on it, so what is in use beyond theirs belongs to none.
    lists_programs: bool,
    /// When its present obstacle was first seen, and when last.
    blocked: Option<(Stopwatch, Stopwatch)>,
    probed: bool,
    /// It is left out for the rest of the run.
    fault: Option<String>,
}

impl Record {
    fn note_low(&mut self, device: &Device, usage: &Usage, has_settled: bool) {
        let Some(unowned) = usage.unowned_memory(device) else {
            return;
        };
        self.least_unowned = match self.least_unowned {
            // Beside programs, the two figures of a reading are of different moments, so they set no new low.
            Some(least) if !usage.programs.is_empty() => Some(least),
            Some(least) => Some(least.min(unowned)),
            None => (has_settled || unowned <= SLACK).then_some(unowned),
        };
    }
}

/// Who may be on a device when it is judged.
#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    Nobody,
    /// Other trees of the part, or the test in which this run is nested.
    Others,
}

pub enum Standing {
    Free,
    /// With the words after "waiting for".
    Busy(String),
    /// It cannot be had, for this reason. Only a stranger's program may yet go away.
    Unavailable(String),
}

pub struct Health {
    /// By UUID.
    records: Mutex<HashMap<String, Record>>,
    /// For an obstacle to go, and for the probe to answer.
    patience: Duration,
}

impl Health {
    pub fn new(inventory: &Inventory, patience: Duration) -> Self {
        let leased = if inventory.has_driver() {
            holders().unwrap_or_default()
        } else {
            Default::default()
        };
        let unowned = |device: &Device| inventory.glance(device)?.ok()?.unowned_memory(device);
        let record = |device: &Device| Record {
            // In a container, the memory of another run's tests may look like nobody's.
            least_unowned: unowned(device).filter(|_| !leased.contains_key(&device.uuid)),
            fault: device.fault.clone(),
            ..Record::default()
        };
        let records = inventory
            .devices()
            .iter()
            .map(|device| (device.uuid.clone(), record(device)))
            .collect();
        Self {
            records: Mutex::new(records),
            patience,
        }
    }

    pub fn fault(&self, device: &Device) -> Option<String> {
        self.records().get(&device.uuid)?.fault.clone()
    }

    pub fn patience(&self) -> Duration {
        self.patience
    }

    pub fn lists_programs(&self, device: &Device) -> bool {
        self.records()
            .get(&device.uuid)
            .is_some_and(|record| record.lists_programs)
    }

    /// Whether no more is in use than when the device was idle.
    pub fn is_at_its_lowest(&self, device: &Device, usage: &Usage) -> bool {
        let least = self
            .records()
            .get(&device.uuid)
            .and_then(|record| record.least_unowned);
        usage.memory_obstacle(device, least.unwrap_or(0)).is_none()
    }

    /// Judges a reading. A device that is dead, or whose memory has stayed in use for too long, gets a fault.
    pub fn standing(&self, device: &Device, reading: &Reading, company: Company) -> Standing {
        let mut records = self.records();
        let record = records.entry(device.uuid.clone()).or_default();
        let earlier = record
            .blocked
            .take()
            .filter(|(_, last_seen)| last_seen.elapsed() < LONGEST_GAP);
        let obstacle = match reading {
            None => Some(Obstacle::Silence),
            Some(Err(cause)) => {
                return Standing::Unavailable(
                    record.fault.insert(format!("dead: {cause}")).clone(),
                );
            }
            Some(Ok(usage)) => {
                let time_to_settle = TIME_TO_SETTLE.min(self.patience / 2);
                let has_settled =
                    earlier.is_some_and(|(first_seen, _)| first_seen.elapsed() > time_to_settle);
                record.note_low(device, usage, has_settled);
                let least = record.least_unowned.unwrap_or(0);
                match company {
                    Company::Nobody => usage.obstacle(device, least),
                    Company::Others => usage.memory_obstacle(device, least),
                }
            }
        };
        let Some(obstacle) = obstacle else {
            return Standing::Free;
        };
        let first_seen = earlier.map_or_else(Stopwatch::start, |(first_seen, _)| first_seen);
        record.blocked = Some((first_seen, Stopwatch::start()));

        let name = &device.mask_id;
        let waited = humantime::format_duration(self.patience);
        match (obstacle, first_seen.elapsed() > self.patience) {
            (Obstacle::Memory(_), false) => {
                Standing::Busy(format!("the memory of GPU {name} to come back"))
            }
            (Obstacle::Silence, false) => {
                Standing::Busy(format!("the driver to answer about GPU {name}"))
            }
            (Obstacle::Silence, true) => {
                let fault = format!("dead: the driver gave no answer in {waited}");
                Standing::Unavailable(record.fault.insert(fault).clone())
            }
            (Obstacle::Programs(programs), false) => {
                // No amounts, which would be news at every reading.
                let pids = Vec::from_iter(programs.iter().map(|program| program.pid.to_string()))
                    .join(", ");
                Standing::Busy(format!(
                    "GPU {name}, which the program with pid {pids} is using"
                ))
            }
            (Obstacle::Memory(bytes), true) => {
                let total = device.memory.unwrap_or_default() / MIB;
                let fault = format!(
                    "stuck: {} of {total} MiB still in use after {waited}, by no program",
                    bytes / MIB
                );
                Standing::Unavailable(record.fault.insert(fault).clone())
            }
            (Obstacle::Programs(programs), true) => Standing::Unavailable(format!(
                "taken: still used by {} after {waited}",
                usage::list(&programs)
            )),
        }
    }

    /// What is on a leased device is no obstacle that anyone waits for.
    pub fn note_leased(&self, device: &Device) {
        self.records()
            .entry(device.uuid.clone())
            .or_default()
            .blocked = None;
    }

    /// Runs a kernel on each device that has not had one in this run, and records a fault for each that fails.
    pub fn probe(&self, inventory: &Inventory, devices: &[&Device], hold: &Hold, cancel: &Cancel) {
        let probe_one = |device: &Device| {
            let answer = cuda::probe(
                inventory.env(&[device]),
                hold.clone(),
                self.patience,
                cancel,
            );
            let lists_programs = answer.as_ref().is_ok_and(|answer| answer.is_listed);
            let fault = match answer.map(|answer| answer.uuid) {
                Err(_) if cancel.is_cancelled() => return,
                Err(cause) => Some(format!("dead: the health probe failed: {cause}")),
                Ok(uuid) if device.is_known_to_cuda_as(&uuid) => None,
                Ok(uuid) => Some(format!(
                    "misnumbered: to CUDA, device {} is {uuid}",
                    device.mask_id
                )),
            };
            let mut records = self.records();
            let record = records.entry(device.uuid.clone()).or_default();
            record.probed = true;
            record.lists_programs = lists_programs;
            record.fault = fault;
        };
        let is_probed = |device: &Device| {
            self.records()
                .get(&device.uuid)
                .is_some_and(|record| record.probed)
        };
        std::thread::scope(|scope| {
            for device in devices.iter().filter(|device| !is_probed(device)) {
                scope.spawn(|| probe_one(device));
            }
        });
    }

    fn records(&self) -> MutexGuard<'_, HashMap<String, Record>> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn patience() -> Result<Duration> {
    let Some(text) = std::env::var("CI_RUN_GPU_TIMEOUT")
        .ok()
        .filter(|text| !text.is_empty())
    else {
        return Ok(PATIENCE);
    };
    humantime::parse_duration(text.trim()).map_err(|cause| {
        Error::input(format!(
            "CI_RUN_GPU_TIMEOUT={text}: {cause}; write a time such as 90s"
        ))
    })
}
