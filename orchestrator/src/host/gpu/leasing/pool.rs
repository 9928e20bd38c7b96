//! The devices that suit a stage, from which its leases are taken.
//!
//! The methods that wait are in `acquire.rs` and `memory_wait.rs`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::health::Health;
use super::local_queues::LocalQueues;
use crate::error::Result;
use crate::host::gpu::devices::Device;
use crate::host::gpu::driver::{Inventory, gpu_timeout};
use crate::host::process::ledger;

/// How often a waiter asks the driver about a device that is busy.
pub const DRIVER_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A run's access to leases. All the run's parts share one pool, each from its own thread.
pub struct Pool {
    pub inventory: Inventory,
    /// The devices that suit the stage, including those that are left out.
    pub(super) suitable: Vec<Device>,
    pub(super) health: Health,
    pub(super) local_queues: LocalQueues,
    sweep_has_failed: AtomicBool,
}

impl Pool {
    /// A pool of the devices whose name `suits` accepts.
    ///
    /// Devices whose name cannot be relied on are always included: those from another vendor's
    /// mask, and faulty ones, which are then reported as left out.
    pub fn new(inventory: Inventory, suits: impl Fn(&str) -> bool) -> Result<Self> {
        let is_from_vendor_mask = inventory.is_from_vendor_mask();
        let is_suitable =
            |device: &Device| is_from_vendor_mask || device.fault.is_some() || suits(&device.name);
        Ok(Self::with_filter(inventory, is_suitable, gpu_timeout()?))
    }

    /// A pool of exactly the devices that `is_suitable` accepts.
    ///
    /// `timeout` limits each probe, and each wait for a busy device.
    pub fn with_filter(
        inventory: Inventory,
        is_suitable: impl Fn(&Device) -> bool,
        timeout: Duration,
    ) -> Self {
        let suitable = inventory
            .devices()
            .iter()
            .filter(|device| is_suitable(device))
            .cloned()
            .collect();
        Self {
            suitable,
            health: Health::new(&inventory, timeout),
            inventory,
            local_queues: LocalQueues::default(),
            sweep_has_failed: AtomicBool::new(false),
        }
    }

    /// The devices that suit the stage and are not left out.
    pub fn usable(&self) -> impl Iterator<Item = &Device> {
        self.suitable
            .iter()
            .filter(|device| self.fault(device).is_none())
    }

    /// The usable devices that can be part of a lease on `gpus` devices.
    pub fn usable_for(&self, gpus: u32) -> impl Iterator<Item = &Device> {
        self.usable().filter(move |device| match gpus {
            0 => false,
            1 => true,
            // MIG slices cannot work together, since a process sees only one of them.
            _ => !device.is_slice(),
        })
    }

    /// The most GPUs that one lease can have.
    pub fn largest_lease(&self) -> u32 {
        let whole_boards = self.usable_for(2).count() as u32;
        if whole_boards == 0 && self.usable().next().is_some() {
            return 1;
        }
        whole_boards
    }

    /// Whether there is a driver that can report the devices' memory use.
    pub fn can_read_memory(&self) -> bool {
        self.inventory.has_driver()
    }

    /// The environment variables that a lease on the first `gpus` devices would have, or on fewer
    /// if the pool is smaller. No lease is taken.
    pub fn sample_env(&self, gpus: u32) -> Vec<(String, String)> {
        let gpus = gpus.min(self.largest_lease());
        let devices: Vec<&Device> = self.usable_for(gpus).take(gpus as usize).collect();
        if devices.is_empty() {
            return Vec::new();
        }
        self.inventory.env(&devices)
    }

    /// Why the device is left out for the rest of the run, if it is.
    pub fn fault(&self, device: &Device) -> Option<String> {
        self.health.fault(device)
    }

    /// A message for each device that was found to be stuck or dead, with the reason.
    pub fn left_out(&self) -> Vec<String> {
        let mut messages = Vec::new();
        for device in &self.suitable {
            if let Some(fault) = self.fault(device) {
                messages.push(self.left_out_message(device, &fault));
            }
        }
        messages
    }

    pub(super) fn left_out_message(&self, device: &Device, reason: &str) -> String {
        format!("{} is left out: {reason}", self.inventory.label(device))
    }

    /// Kills the processes that dead runs left behind. They hold no lease any more, but may well
    /// be using a device.
    pub(super) fn sweep(&self) {
        // A process that cannot be killed would delay every lease by the same wait, so a failed
        // sweep is not repeated. The driver still shows that process on its device.
        if self.sweep_has_failed.load(Ordering::Relaxed) {
            return;
        }
        if let Err(error) = ledger::kill_abandoned_trees() {
            tracing::debug!(
                error = error.message(),
                "cannot kill the processes of dead runs, and will not try again"
            );
            self.sweep_has_failed.store(true, Ordering::Relaxed);
        }
    }
}
