//! Leases on the devices that suit a stage.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::claims::Cancel;
use super::health::{self, Health};
use super::inventory::Source;
use super::lines::Lines;
use super::queue::Request;
use super::waiter::{Grant, Waiter};
use super::{Device, Inventory};
use crate::error::Result;
use crate::host::locks::folder::Hold;
use crate::host::process::ledger;

/// How often a waiter asks the driver about a device that is busy.
pub const DRIVER_POLL: Duration = Duration::from_millis(100);

pub struct Pool {
    pub inventory: Inventory,
    suitable: Vec<Device>,
    pub health: Health,
    pub lines: Lines,
    sweep_has_failed: AtomicBool,
}

/// It ends when it is dropped and the trees that were given its holds are gone.
pub struct Lease {
    env: Vec<(String, String)>,
    labels: Vec<String>,
    devices: Vec<Device>,
    /// Dropped before the claim, so that a lease which is ending does not look like a lost one.
    beacons: Hold,
    hold: Hold,
}

impl Lease {
    /// Empty where the caller's mask stays as it was.
    pub fn env(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    /// For reports.
    pub fn labels(&self) -> Vec<String> {
        self.labels.clone()
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub fn holds(&self) -> Vec<Hold> {
        vec![self.beacons.clone(), self.hold.clone()]
    }
}

impl Pool {
    /// `suits` is asked about each device's name, where there is one to ask about.
    pub fn new(inventory: Inventory, suits: impl Fn(&str) -> bool) -> Result<Self> {
        let is_listed = matches!(inventory.source, Source::Listed);
        let is_wanted =
            |device: &Device| is_listed || device.fault.is_some() || suits(&device.name);
        Ok(Self::of(inventory, is_wanted, health::patience()?))
    }

    pub fn of(
        inventory: Inventory,
        is_wanted: impl Fn(&Device) -> bool,
        patience: Duration,
    ) -> Self {
        Self {
            suitable: inventory
                .devices()
                .iter()
                .filter(|device| is_wanted(device))
                .cloned()
                .collect(),
            health: Health::new(&inventory, patience),
            inventory,
            lines: Lines::default(),
            sweep_has_failed: AtomicBool::new(false),
        }
    }

    /// The devices that suit and are not left out.
    pub fn usable(&self) -> impl Iterator<Item = &Device> {
        self.suitable
            .iter()
            .filter(|device| self.health.fault(device).is_none())
    }

    /// Those of them that can serve a lease on so many. MIG slices cannot work together: a process sees only one.
    pub fn usable_for(&self, gpus: u32) -> impl Iterator<Item = &Device> {
        self.usable()
            .filter(move |device| gpus == 1 || gpus > 1 && !device.is_slice())
    }

    /// The most GPUs that one lease can have.
    pub fn largest_lease(&self) -> u32 {
        self.usable_for(2)
            .count()
            .max(self.usable().take(1).count()) as u32
    }

    pub fn can_read_memory(&self) -> bool {
        self.inventory.has_driver()
    }

    /// The variables of a lease on the first devices, up to so many, without taking one.
    pub fn sample_env(&self, gpus: u32) -> Vec<(String, String)> {
        let gpus = gpus.min(self.largest_lease());
        let devices: Vec<_> = self.usable_for(gpus).take(gpus as usize).collect();
        if devices.is_empty() {
            Vec::new()
        } else {
            self.inventory.env(&devices)
        }
    }

    /// The devices found stuck or dead, each with why.
    pub fn left_out(&self) -> Vec<String> {
        let line = |device| Some(self.say_left_out(device, &self.health.fault(device)?));
        self.suitable.iter().filter_map(line).collect()
    }

    pub fn say_left_out(&self, device: &Device, why: &str) -> String {
        format!("{} is left out: {why}", self.inventory.label(device))
    }

    /// Blocks until the request is met, or returns None once cancelled. `on_wait` gets the words after "waiting for",
    /// whenever they change.
    pub fn acquire(
        &self,
        request: &Request,
        cancel: &Cancel,
        mut on_wait: impl FnMut(String),
    ) -> Result<Option<Lease>> {
        let Some(Grant {
            devices,
            beacons,
            hold,
        }) = Waiter::new(self, request, cancel)?.wait(&mut on_wait)?
        else {
            return Ok(None);
        };
        if let Some(bytes) = request.memory {
            self.await_room(&devices, bytes, cancel, &mut on_wait);
        }
        let keeps_mask =
            devices.is_empty() || request.exclusive && devices.len() == self.suitable.len();
        Ok(Some(Lease {
            env: if keeps_mask {
                Vec::new()
            } else {
                self.inventory.env(&devices)
            },
            labels: devices
                .iter()
                .map(|device| self.inventory.label(device))
                .collect(),
            devices: devices.into_iter().cloned().collect(),
            beacons,
            hold,
        }))
    }

    /// Ends what dead runs have left, which holds no lease any more but may well be on a device.
    pub fn sweep(&self) {
        // A process that cannot be killed would cost every lease the same wait. The driver still shows it.
        if !self.sweep_has_failed.load(Ordering::Relaxed) && ledger::end_abandoned_trees().is_err()
        {
            self.sweep_has_failed.store(true, Ordering::Relaxed);
        }
    }
}
