//! A snapshot of the machine for `ci-run machine`: its GPUs, who uses them, and its facts.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::devices::usage::{Program, comma_separated};
use super::devices::{Device, MIB, Simulated};
use super::driver::Inventory;
use super::leasing::holders_by_device;
use crate::error::Result;

/// Serialising gives the document of `ci-run machine --json`, and `Display` gives the text form.
#[derive(Serialize)]
pub struct MachineStatus {
    /// The version of the JSON document's format.
    version: u32,
    simulated: bool,
    origin: String,
    devices: Vec<DeviceStatus>,
    facts: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct DeviceStatus {
    index: u32,
    name: String,
    uuid: String,
    memory_mib: Option<u64>,
    memory_used_mib: Option<u64>,
    /// The pids of the runs that lease the device.
    holders: Vec<u32>,
    /// The processes that compute on the device, as the driver lists them.
    programs: Vec<Program>,
    exclusive_process: bool,
    numa_node: bool,
    fault: Option<String>,
}

impl MachineStatus {
    /// Finds the devices within the caller's mask, and reads their state.
    pub fn read(simulated: Option<&Simulated>) -> Result<Self> {
        Self::of(&Inventory::discover(simulated)?)
    }

    /// Reads the state of devices that have been found already.
    pub fn of(inventory: &Inventory) -> Result<Self> {
        let mut holders = holders_by_device()?;
        let mut devices = Vec::new();
        for device in inventory.devices() {
            let holder_pids = holders.remove(&device.uuid).unwrap_or_default();
            devices.push(DeviceStatus::read(inventory, device, holder_pids));
        }
        let first_working_device = inventory
            .devices()
            .iter()
            .find(|device| device.fault.is_none());
        Ok(Self {
            version: 1,
            simulated: inventory.is_simulated(),
            origin: inventory.origin(),
            devices,
            facts: inventory.facts(first_working_device),
        })
    }
}

impl DeviceStatus {
    fn read(inventory: &Inventory, device: &Device, holders: Vec<u32>) -> Self {
        let reading = inventory.quick_reading(device);
        let usage = reading.into_usage().unwrap_or_default();
        Self {
            index: device.index,
            name: device.name.clone(),
            uuid: device.uuid.clone(),
            memory_mib: device.memory.map(|bytes| bytes / MIB),
            memory_used_mib: usage.memory.map(|bytes| bytes / MIB),
            holders,
            programs: usage.programs,
            exclusive_process: device.is_exclusive_process,
            numa_node: device.is_numa_node,
            fault: device.fault.clone(),
        }
    }

    fn describe_memory(&self) -> String {
        match (self.memory_used_mib, self.memory_mib) {
            (Some(used), Some(total)) => format!("{used} of {total} MiB used"),
            (None, Some(total)) => format!("{total} MiB"),
            (_, None) => "memory unknown".into(),
        }
    }

    fn describe_state(&self) -> String {
        if let Some(fault) = &self.fault {
            return format!("dead: {fault}");
        }
        if !self.holders.is_empty() {
            return format!("leased by pid {}", comma_separated(&self.holders));
        }
        if !self.programs.is_empty() {
            let programs = comma_separated(&self.programs);
            return format!("not leased, but used by {programs}");
        }
        "not leased".into()
    }
}

impl fmt::Display for MachineStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "GPUs: {} ({})", self.devices.len(), self.origin)?;
        for device in &self.devices {
            writeln!(
                f,
                "  {}  {}  {}  {}  {}",
                device.index,
                device.name,
                device.uuid,
                device.describe_memory(),
                device.describe_state()
            )?;
        }
        writeln!(f, "Facts:")?;
        for (name, value) in &self.facts {
            writeln!(f, "  {name:<24} {value}")?;
        }
        Ok(())
    }
}
