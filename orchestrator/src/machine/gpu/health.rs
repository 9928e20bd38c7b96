//! The checks between claiming a real device and handing it to tests.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::inventory::Source;
use super::{Cancel, Device, Inventory, MIB, cuda};
use crate::clock::Stopwatch;
use crate::error::{Error, Result};
use crate::machine::Hold;
use crate::machine::backoff::Backoff;

const PATIENCE: Duration = Duration::from_secs(60);
/// What a driver or a display may add to an idle device.
const SLACK: u64 = 512 * MIB;

#[derive(Default)]
struct Record {
    least_used: Option<u64>,
    probed: bool,
    fault: Option<String>,
}

/// What this run has learnt about each device, by UUID.
pub(super) struct Health(Mutex<HashMap<String, Record>>);

impl Health {
    pub fn new(inventory: &Inventory) -> Self {
        let record =
            |it: &Device| Record { least_used: inventory.memory_used(it), probed: false, fault: it.fault.clone() };
        Self(Mutex::new(inventory.devices().iter().map(|device| (device.uuid.clone(), record(device))).collect()))
    }

    pub fn fault(&self, device: &Device) -> Option<String> {
        self.records().get(&device.uuid)?.fault.clone()
    }

    fn records(&self) -> MutexGuard<'_, HashMap<String, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, device: &Device, change: impl FnOnce(&mut Record) -> T) -> T {
        change(self.records().entry(device.uuid.clone()).or_default())
    }
}

pub(super) struct Checkup<'a> {
    pub inventory: &'a Inventory,
    pub health: &'a Health,
    pub hold: Hold,
    pub cancel: &'a Cancel,
}

impl Checkup<'_> {
    /// Records a fault for each device that fails. No other lease may be on them.
    pub fn run(&self, devices: &[&Device], on_wait: &mut impl FnMut(String)) -> Result<()> {
        let patience = patience()?;
        let began = Stopwatch::start();
        for device in devices {
            self.note(device, self.await_memory(device, began, patience, on_wait));
        }
        let unprobed = devices.iter().filter(|device| self.health.with(device, |it| !it.probed && it.fault.is_none()));
        std::thread::scope(|scope| {
            for device in unprobed {
                scope.spawn(move || self.note(device, self.probe(device, patience)));
            }
        });
        Ok(())
    }

    fn note(&self, device: &Device, finding: Result<(), String>) {
        if let (Err(fault), false) = (finding, self.cancel.is_cancelled()) {
            self.health.with(device, |record| record.fault = Some(fault));
        }
    }

    fn await_memory(
        &self,
        device: &Device,
        began: Stopwatch,
        patience: Duration,
        on_wait: &mut impl FnMut(String),
    ) -> Result<(), String> {
        let (Source::Nvml(driver), Some(total)) = (&self.inventory.source, device.memory) else { return Ok(()) };
        let (mut backoff, mut first) = (Backoff::up_to(Duration::from_millis(100)), true);
        while let Some(used) = driver.memory_used(device).map_err(|cause| format!("dead: {cause}"))? {
            let least = self.health.with(device, |it| *it.least_used.insert(it.least_used.unwrap_or(used).min(used)));
            if memory_is_back(used, least, total) || self.cancel.is_cancelled() {
                break;
            }
            if std::mem::take(&mut first) {
                on_wait(format!("the memory of GPU {} to come back", device.mask_id));
                // A run that died meanwhile may be what holds it. If that cannot be killed, the device ends up stuck.
                let _ = crate::machine::sweep();
            } else if began.elapsed() > patience {
                let (used, total, waited) = (used / MIB, total / MIB, humantime::format_duration(patience));
                return Err(format!("stuck: {used} of {total} MiB still in use after {waited}, with no lease on it"));
            }
            backoff.sleep();
        }
        Ok(())
    }

    fn probe(&self, device: &Device, limit: Duration) -> Result<(), String> {
        let uuid = cuda::probe(self.inventory.env(&[device]), self.hold.clone(), limit, self.cancel)
            .map_err(|cause| format!("dead: the health probe failed: {cause}"))?;
        if device.board.is_none() && !uuid.eq_ignore_ascii_case(&device.uuid) {
            return Err(format!("misnumbered: to CUDA, device {} is {uuid}", device.mask_id));
        }
        self.health.with(device, |record| record.probed = true);
        Ok(())
    }
}

/// A desktop may keep some memory for good, but a device that was half full from the start is someone else's.
pub(super) fn memory_is_back(used: u64, least_seen: u64, total: u64) -> bool {
    used <= (least_seen + SLACK).min(total / 2)
}

fn patience() -> Result<Duration> {
    let Some(text) = std::env::var("CI_RUN_GPU_TIMEOUT").ok().filter(|text| !text.is_empty()) else {
        return Ok(PATIENCE);
    };
    humantime::parse_duration(text.trim())
        .map_err(|cause| Error::input(format!("CI_RUN_GPU_TIMEOUT={text}: {cause}; write a time such as 90s")))
}
