//! What this run has learnt about each real device: whether it works, and what else is on it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::usage::{self, Obstacle, Usage};
use super::{Cancel, Device, Inventory, MIB, cuda};
use crate::clock::Stopwatch;
use crate::error::{Error, Result};
use crate::machine::Hold;

const PATIENCE: Duration = Duration::from_secs(60);
/// An obstacle that was last seen longer ago than this may have gone and come again.
const LONGEST_GAP: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Record {
    least_unowned: Option<u64>,
    /// When its present obstacle was first seen, and when last.
    blocked: Option<(Stopwatch, Stopwatch)>,
    probed: bool,
    /// It is left out for the rest of the run.
    fault: Option<String>,
}

/// Who may be on a device when it is judged.
#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    Nobody,
    /// Other trees of the part, parts that share the device, or the test in which this run is nested.
    Others,
}

pub(super) enum Standing {
    Free,
    /// With the words after "waiting for".
    Busy(String),
    /// It cannot be had, for this reason. Only a stranger's program may yet go away.
    Unavailable(String),
}

pub(super) struct Health {
    /// By UUID.
    records: Mutex<HashMap<String, Record>>,
    /// For an obstacle to go, and for the probe to answer.
    patience: Duration,
}

impl Health {
    pub fn new(inventory: &Inventory, patience: Duration) -> Self {
        let record = |device: &Device| Record {
            least_unowned: inventory.usage(device).ok().and_then(|usage| usage.unowned_memory(device)),
            fault: device.fault.clone(),
            ..Record::default()
        };
        let records = inventory.devices().iter().map(|device| (device.uuid.clone(), record(device))).collect();
        Self { records: Mutex::new(records), patience }
    }

    pub fn fault(&self, device: &Device) -> Option<String> {
        self.records().get(&device.uuid)?.fault.clone()
    }

    /// Judges a reading. A device that is dead, or whose memory has stayed in use for too long, gets a fault.
    pub fn standing(&self, device: &Device, reading: &Result<Usage, String>, company: Company) -> Standing {
        let mut records = self.records();
        let record = records.entry(device.uuid.clone()).or_default();
        let usage = match reading {
            Ok(usage) => usage,
            Err(cause) => return Standing::Unavailable(record.fault.insert(format!("dead: {cause}")).clone()),
        };
        // Beside programs, the two figures of a reading are of different moments, so they set no new low.
        let unowned = usage.unowned_memory(device).filter(|_| usage.programs.is_empty());
        record.least_unowned = record.least_unowned.into_iter().chain(unowned).min();
        let least = record.least_unowned.unwrap_or(0);
        let obstacle = match company {
            Company::Nobody => usage.obstacle(device, least),
            Company::Others => usage.obstacle_beside_programs(device, least),
        };
        let earlier = record.blocked.take().filter(|(_, last_seen)| last_seen.elapsed() < LONGEST_GAP);
        let Some(obstacle) = obstacle else { return Standing::Free };
        let first_seen = earlier.map_or_else(Stopwatch::start, |(first_seen, _)| first_seen);
        record.blocked = Some((first_seen, Stopwatch::start()));

        let name = &device.mask_id;
        let waited = humantime::format_duration(self.patience);
        match (obstacle, first_seen.elapsed() > self.patience) {
            (Obstacle::Memory(_), false) => Standing::Busy(format!("the memory of GPU {name} to come back")),
            (Obstacle::Programs(programs), false) => {
                // No amounts, which would be news at every reading.
                let pids = Vec::from_iter(programs.iter().map(|program| program.pid.to_string())).join(", ");
                Standing::Busy(format!("GPU {name}, which the program with pid {pids} is using"))
            }
            (Obstacle::Memory(bytes), true) => {
                let total = device.memory.unwrap_or_default() / MIB;
                let fault = format!("stuck: {} of {total} MiB still in use after {waited}, by no program", bytes / MIB);
                Standing::Unavailable(record.fault.insert(fault).clone())
            }
            (Obstacle::Programs(programs), true) => {
                Standing::Unavailable(format!("taken: still used by {} after {waited}", usage::list(&programs)))
            }
        }
    }

    /// What is on a leased device is no obstacle that anyone waits for.
    pub fn note_leased(&self, device: &Device) {
        self.records().entry(device.uuid.clone()).or_default().blocked = None;
    }

    /// Runs a kernel on each device that has not had one in this run, and records a fault for each that fails.
    pub fn probe(&self, inventory: &Inventory, devices: &[&Device], hold: &Hold, cancel: &Cancel) {
        let probe_one = |device: &Device| {
            let answer = cuda::probe(inventory.env(&[device]), hold.clone(), self.patience, cancel);
            let fault = match answer {
                Err(_) if cancel.is_cancelled() => return,
                Err(cause) => Some(format!("dead: the health probe failed: {cause}")),
                Ok(uuid) if device.is_known_to_cuda_as(&uuid) => None,
                Ok(uuid) => Some(format!("misnumbered: to CUDA, device {} is {uuid}", device.mask_id)),
            };
            let mut records = self.records();
            let record = records.entry(device.uuid.clone()).or_default();
            record.probed = true;
            record.fault = fault;
        };
        let is_probed = |device: &Device| self.records().get(&device.uuid).is_some_and(|record| record.probed);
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

pub(super) fn patience() -> Result<Duration> {
    let Some(text) = std::env::var("CI_RUN_GPU_TIMEOUT").ok().filter(|text| !text.is_empty()) else {
        return Ok(PATIENCE);
    };
    humantime::parse_duration(text.trim())
        .map_err(|cause| Error::input(format!("CI_RUN_GPU_TIMEOUT={text}: {cause}; write a time such as 90s")))
}
