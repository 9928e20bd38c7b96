//! The state that the checks of one self-test share.

use std::collections::HashMap;
use std::time::Duration;

use crate::error::Result;
use crate::host::clock::Stopwatch;
use crate::host::gpu::devices::Device;
use crate::host::gpu::devices::usage::{Reading, Usage};
use crate::host::gpu::driver::{Inventory, gpu_timeout};

/// The time for all checks together. It leaves time to stop their processes within two minutes.
const TOTAL_TIME: Duration = Duration::from_secs(100);
/// The limit for a single wait, unless `CI_RUN_GPU_TIMEOUT` is shorter.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// The machine under test, the time that is left, and the findings that later checks depend on.
pub struct Context<'i> {
    pub inventory: &'i Inventory,
    /// The first device that has passed the probe. The checks of leases use it.
    pub probed_device: Option<&'i Device>,
    /// The usage of each device before the first check, by UUID.
    pub initial_usage: HashMap<&'i str, Usage>,
    started: Stopwatch,
    max_wait: Duration,
}

impl<'i> Context<'i> {
    pub fn new(inventory: &'i Inventory) -> Result<Self> {
        let max_wait = gpu_timeout()?.min(MAX_WAIT);
        let started = Stopwatch::start();
        let mut initial_usage = HashMap::new();
        for device in inventory.devices() {
            if let Reading::Usage(usage) = inventory.quick_reading(device) {
                initial_usage.insert(device.uuid.as_str(), usage);
            }
        }
        Ok(Self {
            inventory,
            probed_device: None,
            initial_usage,
            started,
            max_wait,
        })
    }

    /// The timeout for the next wait. It shrinks to zero as the total time runs out.
    pub fn timeout(&self) -> Duration {
        let time_left = TOTAL_TIME.saturating_sub(self.started.elapsed());
        self.max_wait.min(time_left)
    }

    /// The NVIDIA devices that the driver can describe.
    pub fn testable_devices(&self) -> Vec<&'i Device> {
        if !self.inventory.has_driver() {
            return Vec::new();
        }
        let all_devices = self.inventory.devices();
        all_devices
            .iter()
            .filter(|device| device.fault.is_none())
            .collect()
    }
}

/// Adds the device's name to the reason for a failure.
pub fn failure_on(device: &Device, reason: &str) -> String {
    format!("GPU {}: {reason}", device.mask_id)
}
