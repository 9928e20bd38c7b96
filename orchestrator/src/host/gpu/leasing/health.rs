//! Tracks whether each real device works and is free, and leaves out the devices that do not work.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::cancel::Cancel;
use super::claim_store::holders_by_device;
use crate::host::clock::Stopwatch;
use crate::host::gpu::devices::usage::{
    MEMORY_TOLERANCE, Obstacle, Reading, Usage, comma_separated,
};
use crate::host::gpu::devices::{Device, MIB};
use crate::host::gpu::driver::{Inventory, cuda};
use crate::host::locks::lease_handle::LeaseHandle;
use crate::host::mutex::lock;

/// An obstacle that was last seen longer ago than this may have gone and come back, so its timeout
/// starts again.
const MAX_OBSERVATION_GAP: Duration = Duration::from_secs(5);
/// How long to wait for memory to be released, if it cannot be told apart from memory that is
/// permanently in use.
pub const SETTLE_TIME: Duration = Duration::from_secs(10);

/// Whether other processes are expected on a device while it is assessed.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherUsers {
    /// The device should be empty, so a working program is an obstacle.
    Absent,
    /// The device is also used by other process trees of the part, or by the test in which this
    /// run is nested.
    Present,
}

/// Whether a device can be given to tests, leaving leases aside.
pub enum Availability {
    Free,
    /// The device may become free soon. The text follows "waiting for".
    Busy(String),
    /// There is no point in waiting for the device, for this reason. That is final, unless the
    /// reason is a foreign program, which may still exit.
    Unavailable(String),
}

/// The state of health of this run's devices.
pub struct Health {
    records_by_uuid: Mutex<HashMap<String, Record>>,
    /// How long an obstacle may last, and how long a probe may take.
    timeout: Duration,
}

/// Everything that this run has learnt about one device.
#[derive(Default)]
struct Record {
    /// The least memory that was in use without belonging to a program. This is `None` until the
    /// device has been seen without a lease, and its memory use has settled.
    lowest_unowned: Option<u64>,
    /// The driver lists the device's programs, so memory beyond theirs really belongs to no one.
    driver_lists_programs: bool,
    blockage: Option<Blockage>,
    is_probed: bool,
    /// Why the device is left out for the rest of the run.
    fault: Option<String>,
    /// The debug log already says that a foreign program has taken the device.
    is_logged_as_taken: bool,
}

/// A period in which every reading of a device showed an obstacle.
#[derive(Clone, Copy)]
struct Blockage {
    first_seen: Stopwatch,
    last_seen: Stopwatch,
}

impl Health {
    /// Takes a first reading of each device, as the baseline for its memory use.
    pub fn new(inventory: &Inventory, timeout: Duration) -> Self {
        let holders = if inventory.has_driver() {
            holders_by_device().unwrap_or_default()
        } else {
            BTreeMap::new()
        };

        let mut records_by_uuid = HashMap::new();
        for device in inventory.devices() {
            let mut record = Record::default();
            // A leased device gives no baseline. In a container, the memory of another run's tests
            // may seem to belong to no program.
            if let Reading::Usage(usage) = inventory.quick_reading(device)
                && !holders.contains_key(&device.uuid)
            {
                record.lowest_unowned = usage.unowned_memory(device);
            }
            if let Some(fault) = &device.fault {
                record.leave_out(device, fault.clone());
            }
            records_by_uuid.insert(device.uuid.clone(), record);
        }
        Self {
            records_by_uuid: Mutex::new(records_by_uuid),
            timeout,
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Why the device is left out for the rest of the run, if it is.
    pub fn fault(&self, device: &Device) -> Option<String> {
        self.records().get(&device.uuid)?.fault.clone()
    }

    /// Whether the probe found that the driver lists the programs on this device.
    pub fn driver_lists_programs(&self, device: &Device) -> bool {
        self.records()
            .get(&device.uuid)
            .is_some_and(|record| record.driver_lists_programs)
    }

    /// Whether no more unowned memory is in use than when the device was idle.
    pub fn is_memory_at_baseline(&self, device: &Device, usage: &Usage) -> bool {
        let lowest_unowned = self
            .records()
            .get(&device.uuid)
            .and_then(|record| record.lowest_unowned)
            .unwrap_or(0);
        usage.memory_obstacle(device, lowest_unowned).is_none()
    }

    /// Assesses a new reading of a device.
    ///
    /// A device that is dead, or whose memory has stayed in use for too long, is left out.
    pub fn assess(
        &self,
        device: &Device,
        reading: &Reading,
        other_users: OtherUsers,
    ) -> Availability {
        let mut records = self.records();
        let record = records.entry(device.uuid.clone()).or_default();
        let blocked_since = record.take_start_of_blockage();

        let obstacle = match reading {
            Reading::NoAnswer => Some(Obstacle::NoAnswer),
            Reading::Failed(cause) => return record.leave_out(device, format!("dead: {cause}")),
            Reading::Usage(usage) => {
                let settle_time = SETTLE_TIME.min(self.timeout / 2);
                let has_settled = blocked_since.is_some_and(|since| since.elapsed() > settle_time);
                record.update_lowest_unowned(device, usage, has_settled);
                record.find_obstacle(device, usage, other_users)
            }
        };
        let Some(obstacle) = obstacle else {
            return Availability::Free;
        };

        let first_seen = blocked_since.unwrap_or_else(Stopwatch::start);
        record.blockage = Some(Blockage {
            first_seen,
            last_seen: Stopwatch::start(),
        });
        if first_seen.elapsed() > self.timeout {
            record.give_up(device, &obstacle, self.timeout)
        } else {
            Availability::Busy(describe_wait(device, &obstacle))
        }
    }

    /// Resets the timeout of a device that a lease holds, since its use is then expected.
    pub fn note_leased(&self, device: &Device) {
        let mut records = self.records();
        let record = records.entry(device.uuid.clone()).or_default();
        record.blockage = None;
    }

    /// Probes, in parallel, each of the devices that this run has not probed yet.
    ///
    /// A device that fails is left out.
    pub fn probe(
        &self,
        inventory: &Inventory,
        devices: &[&Device],
        hold: &LeaseHandle,
        cancel: &Cancel,
    ) {
        std::thread::scope(|scope| {
            for device in devices {
                if !self.is_probed(device) {
                    scope.spawn(|| self.probe_device(inventory, device, hold, cancel));
                }
            }
        });
    }

    fn is_probed(&self, device: &Device) -> bool {
        self.records()
            .get(&device.uuid)
            .is_some_and(|record| record.is_probed)
    }

    fn probe_device(
        &self,
        inventory: &Inventory,
        device: &Device,
        hold: &LeaseHandle,
        cancel: &Cancel,
    ) {
        let env = inventory.env(&[device]);
        let result = cuda::probe(env, hold.clone(), self.timeout, || cancel.is_cancelled());
        if result.is_err() && cancel.is_cancelled() {
            // An interrupted probe says nothing about the device.
            return;
        }

        let mut records = self.records();
        let record = records.entry(device.uuid.clone()).or_default();
        record.is_probed = true;
        record.driver_lists_programs = result
            .as_ref()
            .is_ok_and(|probed| probed.driver_lists_programs);
        match result {
            Ok(probed) if device.is_known_to_cuda_as(&probed.uuid) => record.fault = None,
            Ok(probed) => {
                let fault = format!(
                    "misnumbered: to CUDA, device {} is {}",
                    device.mask_id, probed.uuid
                );
                record.leave_out(device, fault);
            }
            Err(cause) => {
                record.leave_out(device, format!("dead: the health probe failed: {cause}"));
            }
        }
    }

    fn records(&self) -> MutexGuard<'_, HashMap<String, Record>> {
        let records = &self.records_by_uuid;
        lock(records)
    }
}

impl Record {
    /// Clears the blockage, and returns its start if it was seen recently enough to continue.
    fn take_start_of_blockage(&mut self) -> Option<Stopwatch> {
        let blockage = self.blockage.take()?;
        let is_recent = blockage.last_seen.elapsed() < MAX_OBSERVATION_GAP;
        is_recent.then_some(blockage.first_seen)
    }

    fn update_lowest_unowned(&mut self, device: &Device, usage: &Usage, has_settled: bool) {
        let Some(unowned) = usage.unowned_memory(device) else {
            return;
        };
        let Some(lowest) = self.lowest_unowned else {
            if has_settled || unowned <= MEMORY_TOLERANCE {
                self.lowest_unowned = Some(unowned);
            }
            return;
        };
        // The driver reports the programs and the total at different moments. While programs run,
        // the difference between the two figures is too inexact to lower the baseline.
        if usage.programs.is_empty() {
            self.lowest_unowned = Some(lowest.min(unowned));
        }
    }

    fn find_obstacle(
        &self,
        device: &Device,
        usage: &Usage,
        other_users: OtherUsers,
    ) -> Option<Obstacle> {
        let lowest_unowned = self.lowest_unowned.unwrap_or(0);
        match other_users {
            OtherUsers::Absent => usage.obstacle(device, lowest_unowned),
            OtherUsers::Present => usage.memory_obstacle(device, lowest_unowned),
        }
    }

    /// Handles an obstacle that has lasted longer than `timeout`.
    fn give_up(&mut self, device: &Device, obstacle: &Obstacle, timeout: Duration) -> Availability {
        let waited = humantime::format_duration(timeout);
        match obstacle {
            Obstacle::NoAnswer => {
                let fault = format!("dead: the driver gave no answer in {waited}");
                self.leave_out(device, fault)
            }
            Obstacle::UnownedMemory(bytes) => {
                let fault = format!(
                    "stuck: {} of {} MiB still in use after {waited}, by no program",
                    bytes / MIB,
                    device.memory.unwrap_or_default() / MIB
                );
                self.leave_out(device, fault)
            }
            // This is not recorded as a fault, since the device is usable once the programs exit.
            Obstacle::Programs(programs) => {
                let programs = comma_separated(programs);
                let reason = format!("taken: still used by {programs} after {waited}");
                if !self.is_logged_as_taken {
                    tracing::debug!(gpu = device.uuid, reason, "a GPU is left out for now");
                    self.is_logged_as_taken = true;
                }
                Availability::Unavailable(reason)
            }
        }
    }

    /// Leaves the device out for the rest of the run.
    fn leave_out(&mut self, device: &Device, fault: String) -> Availability {
        tracing::debug!(gpu = device.uuid, reason = fault, "a GPU is left out");
        self.fault = Some(fault.clone());
        Availability::Unavailable(fault)
    }
}

/// The text that follows "waiting for" while an obstacle lasts.
fn describe_wait(device: &Device, obstacle: &Obstacle) -> String {
    let gpu = &device.mask_id;
    match obstacle {
        Obstacle::UnownedMemory(_) => describe_wait_for_memory(device),
        Obstacle::NoAnswer => format!("the driver to answer about GPU {gpu}"),
        Obstacle::Programs(programs) => {
            // The amounts of memory are omitted. They change with every reading, and each change
            // of this text is reported to the user.
            let pids = comma_separated(programs.iter().map(|program| program.pid));
            format!("GPU {gpu}, which the program with pid {pids} is using")
        }
    }
}

/// The text that follows "waiting for" until a device's memory is released.
pub fn describe_wait_for_memory(device: &Device) -> String {
    format!("the memory of GPU {} to come back", device.mask_id)
}
