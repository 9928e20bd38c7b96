//! `ci-run machine`: the GPUs within the caller's mask, who holds them, and the machine's facts.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::error::{Result, exit};
use crate::machine::gpu::{self, Inventory, MIB, Simulated};
use crate::streams::{print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Show simulated GPUs, such as B200:4, in place of the real ones
    #[arg(long, value_name = "NAME:COUNT")]
    simulate_gpus: Option<Simulated>,
}

#[derive(Serialize)]
struct Machine {
    version: u32,
    simulated: bool,
    origin: String,
    devices: Vec<Device>,
    facts: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Device {
    index: u32,
    name: String,
    uuid: String,
    memory_mib: Option<u64>,
    memory_used_mib: Option<u64>,
    /// The pids of the runs that lease it.
    holders: Vec<u32>,
    fault: Option<String>,
}

pub fn run(args: Args) -> Result<u8> {
    let inventory = Inventory::probe(args.simulate_gpus.as_ref())?;
    let mut holders = gpu::holders()?;
    let devices = inventory.devices().iter().map(|device| Device {
        index: device.index,
        name: device.name.clone(),
        uuid: device.uuid.clone(),
        memory_mib: device.memory.map(|bytes| bytes / MIB),
        memory_used_mib: inventory.memory_used(device).map(|bytes| bytes / MIB),
        holders: holders.remove(&device.uuid).unwrap_or_default(),
        fault: device.fault.clone(),
    });
    let machine = Machine {
        version: 1,
        simulated: args.simulate_gpus.is_some(),
        origin: inventory.origin(),
        devices: devices.collect(),
        facts: inventory.facts(inventory.devices().iter().find(|device| device.fault.is_none())),
    };
    if args.json { print_json(&machine) } else { print(&render(&machine)) }?;
    Ok(exit::GREEN)
}

fn render(machine: &Machine) -> String {
    let mut lines = vec![format!("GPUs: {} ({})", machine.devices.len(), machine.origin)];
    lines.extend(machine.devices.iter().map(render_device));
    lines.push("Facts:".into());
    lines.extend(machine.facts.iter().map(|(name, value)| format!("  {name:<24} {value}")));
    lines.join("\n") + "\n"
}

fn render_device(device: &Device) -> String {
    let memory = match (device.memory_used_mib, device.memory_mib) {
        (Some(used), Some(total)) => format!("{used} of {total} MiB used"),
        (None, Some(total)) => format!("{total} MiB"),
        (_, None) => "memory unknown".into(),
    };
    let pids: Vec<String> = device.holders.iter().map(u32::to_string).collect();
    let state = match &device.fault {
        Some(fault) => format!("dead: {fault}"),
        None if pids.is_empty() => "not leased".into(),
        None => format!("leased by pid {}", pids.join(", ")),
    };
    format!("  {}  {}  {}  {memory}  {state}", device.index, device.name, device.uuid)
}
