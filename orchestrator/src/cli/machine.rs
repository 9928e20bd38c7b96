//! `ci-run machine`: the GPUs within the caller's mask, who holds them, and the machine's facts.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::error::{Result, exit};
use crate::host::gpu::self_test::{self, Check, Outcome};
use crate::host::gpu::{self, Inventory, MIB, Program, Simulated};
use crate::host::streams::{print, print_json, say};
use crate::results::report::one_line;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Try on the real GPUs what runs rely on, in under two minutes, and exit 3 if anything fails
    #[arg(long, conflicts_with = "simulate_gpus")]
    check: bool,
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
struct Checked {
    #[serde(flatten)]
    machine: Machine,
    ci_run_version: &'static str,
    passed: bool,
    checks: Vec<Check>,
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
    /// The processes that compute on it, as the driver lists them.
    programs: Vec<Program>,
    exclusive_process: bool,
    numa_node: bool,
    fault: Option<String>,
}

pub fn run(args: Args) -> Result<u8> {
    let inventory = Inventory::probe(args.simulate_gpus.as_ref())?;
    let machine = describe(&inventory, args.simulate_gpus.is_some())?;
    if args.check {
        return check(&inventory, machine, args.json);
    }
    if args.json {
        print_json(&machine)
    } else {
        print(&render(&machine))
    }?;
    Ok(exit::GREEN)
}

fn describe(inventory: &Inventory, simulated: bool) -> Result<Machine> {
    let mut holders = gpu::holders()?;
    let devices = inventory.devices().iter().map(|device| {
        let usage = inventory
            .glance(device)
            .and_then(std::result::Result::ok)
            .unwrap_or_default();
        Device {
            index: device.index,
            name: device.name.clone(),
            uuid: device.uuid.clone(),
            memory_mib: device.memory.map(|bytes| bytes / MIB),
            memory_used_mib: usage.memory.map(|bytes| bytes / MIB),
            holders: holders.remove(&device.uuid).unwrap_or_default(),
            programs: usage.programs,
            exclusive_process: device.is_exclusive_process,
            numa_node: device.is_numa_node,
            fault: device.fault.clone(),
        }
    });
    Ok(Machine {
        version: 1,
        simulated,
        origin: inventory.origin(),
        devices: devices.collect(),
        facts: inventory.facts(
            inventory
                .devices()
                .iter()
                .find(|device| device.fault.is_none()),
        ),
    })
}

fn check(inventory: &Inventory, machine: Machine, json: bool) -> Result<u8> {
    let show = |check: &Check| {
        let result = match check.result {
            Outcome::Passed => "PASSED",
            Outcome::Failed => "FAILED",
            Outcome::Skipped => "SKIPPED",
        };
        let line = format!("{result:<8}{:<28}{}", check.name, one_line(&check.detail));
        if json {
            say(&line)
        } else {
            print(&format!("{line}\n")).unwrap_or(())
        }
    };
    let checks = self_test::run(inventory, show)?;
    let passed = checks.iter().all(|check| check.result != Outcome::Failed);
    if json {
        print_json(&Checked {
            machine,
            ci_run_version: env!("CARGO_PKG_VERSION"),
            passed,
            checks,
        })?;
    }
    Ok(if passed {
        exit::GREEN
    } else {
        exit::MACHINE_FAULT
    })
}

fn render(machine: &Machine) -> String {
    let mut lines = vec![format!(
        "GPUs: {} ({})",
        machine.devices.len(),
        machine.origin
    )];
    lines.extend(machine.devices.iter().map(render_device));
    lines.push("Facts:".into());
    lines.extend(
        machine
            .facts
            .iter()
            .map(|(name, value)| format!("  {name:<24} {value}")),
    );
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
        None if pids.is_empty() && !device.programs.is_empty() => {
            format!(
                "not leased, but used by {}",
                gpu::list_programs(&device.programs)
            )
        }
        None if pids.is_empty() => "not leased".into(),
        None => format!("leased by pid {}", pids.join(", ")),
    };
    format!(
        "  {}  {}  {}  {memory}  {state}",
        device.index, device.name, device.uuid
    )
}
