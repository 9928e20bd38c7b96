//! The checks that cover every device: the driver describes it, masks select it, and it computes.

use std::time::Duration;

use super::context::{Context, failure_on};
use super::report::{CheckResult, on_one_line, passed, skipped};
use crate::host::gpu::devices::Device;
use crate::host::gpu::driver::{Inventory, cuda};
use crate::host::gpu::leasing::{Cancel, Pool, Request, holders_by_device};

/// Checks that the driver is recent enough, and can describe and read every device.
pub fn inventory(context: &mut Context) -> CheckResult {
    let inventory = context.inventory;
    let origin = inventory.origin();
    if !inventory.has_driver() || inventory.devices().is_empty() {
        return Err(format!("there is no NVIDIA GPU ({origin})"));
    }
    if let Some(message) = inventory.outdated_driver_message() {
        return Err(format!("{message} ({origin})"));
    }
    let devices: Vec<&Device> = inventory.devices().iter().collect();
    check_in_parallel(&devices, |device| check_readable(inventory, device)).into_result()?;
    passed(format!("{} ({origin})", inventory.kinds()))
}

fn check_readable(inventory: &Inventory, device: &Device) -> Result<(), String> {
    if let Some(fault) = &device.fault {
        return Err(fault.clone());
    }
    inventory.usage(device)?;
    Ok(())
}

/// Checks that CUDA sees what a mask names: each device alone, and all boards in reverse order.
pub fn masks(context: &mut Context) -> CheckResult {
    let devices = context.testable_devices();
    if devices.is_empty() {
        return skipped("there is no device to name");
    }
    check_in_parallel(&devices, |device| check_mask(context, &[device])).into_result()?;

    let reversed_boards: Vec<&Device> = devices
        .into_iter()
        .filter(|device| !device.is_slice())
        .rev()
        .collect();
    if reversed_boards.len() > 1 {
        check_mask(context, &reversed_boards)?;
    }
    passed("CUDA sees the devices that a mask names, and no others")
}

fn check_mask(context: &Context, devices: &[&Device]) -> Result<(), String> {
    let env = context.inventory.env(devices);
    let (variable, value) = &env[0];
    let mask = format!("{variable}={value}");

    let visible = cuda::visible_uuids(env, context.timeout())
        .map_err(|cause| format!("with {mask}, {cause}"))?;
    let visible_uuids: Vec<&str> = visible.split(',').collect();
    let has_same_count = visible_uuids.len() == devices.len();
    let has_same_devices = devices
        .iter()
        .zip(visible_uuids)
        .all(|(device, uuid)| device.is_known_to_cuda_as(uuid));
    if !has_same_count || !has_same_devices {
        return Err(format!("with {mask}, CUDA sees {visible}"));
    }
    Ok(())
}

/// Checks that a kernel gives the right result on each idle device.
///
/// The check waits for a device that another run or program uses only if no device is idle.
pub fn probes(context: &mut Context) -> CheckResult {
    let devices = context.testable_devices();
    if devices.is_empty() {
        return skipped("there is no device to probe");
    }
    let mut chosen = idle_devices(context.inventory, &devices)?;
    if chosen.is_empty() {
        chosen.push(devices[0]);
    }

    let results = check_in_parallel(&chosen, |device| probe_by_leasing(context, device));
    context.probed_device = results
        .passed
        .iter()
        .copied()
        .min_by_key(|device| (device.index, &device.uuid));
    results.into_result()?;

    let mut detail = format!(
        "a kernel gave the right result on {} of {}",
        chosen.len(),
        devices.len()
    );
    if chosen.len() < devices.len() {
        detail.push_str("; the others are in use");
    }
    passed(detail)
}

/// The devices that have neither a lease nor a working program.
fn idle_devices<'i>(
    inventory: &Inventory,
    devices: &[&'i Device],
) -> Result<Vec<&'i Device>, String> {
    let holders = holders_by_device().map_err(|error| error.message())?;
    let mut idle = Vec::new();
    for &device in devices {
        if holders.contains_key(&device.uuid) {
            continue;
        }
        let usage = inventory.usage(device);
        if !usage.is_ok_and(|usage| usage.has_working_programs(device)) {
            idle.push(device);
        }
    }
    Ok(idle)
}

/// Leases the device and releases it at once. A pool leases only a device that passes the probe.
fn probe_by_leasing(context: &Context, device: &Device) -> Result<(), String> {
    // This fails early if the driver does not answer. Otherwise each step below would use up a
    // timeout of its own.
    context.inventory.usage(device)?;

    let inventory = Inventory::discover(None).map_err(|error| error.message())?;
    let is_this_device = |other: &Device| other.uuid == device.uuid;
    let pool = Pool::with_filter(inventory, is_this_device, context.timeout());
    let request = Request {
        gpus: 1,
        ..Request::default()
    };

    let cancel = Cancel::default();
    let timeout = context.timeout();
    let mut last_wait_reason = None;
    let on_wait = |reason| {
        // The timeout starts with the first wait, since the probe has a timeout of its own.
        if last_wait_reason.is_none() {
            cancel_after(timeout, cancel.clone());
        }
        last_wait_reason = Some(reason);
    };
    match pool.acquire(&request, &cancel, on_wait) {
        Ok(Some(_lease)) => Ok(()),
        Ok(None) => {
            let reason = last_wait_reason.unwrap_or_default();
            Err(format!("gave up waiting for {reason}"))
        }
        Err(error) => Err(pool.fault(device).unwrap_or_else(|| on_one_line(&error))),
    }
}

fn cancel_after(delay: Duration, cancel: Cancel) {
    std::thread::spawn(move || {
        std::thread::sleep(delay);
        cancel.cancel();
    });
}

/// The results of one check on several devices.
#[derive(Default)]
struct DeviceResults<'i> {
    passed: Vec<&'i Device>,
    /// A message for each device that failed.
    failures: Vec<String>,
}

impl DeviceResults<'_> {
    fn into_result(self) -> Result<(), String> {
        if self.failures.is_empty() {
            Ok(())
        } else {
            Err(self.failures.join("; "))
        }
    }
}

/// Runs `check` on all the devices at once, since CUDA can take many seconds to start.
fn check_in_parallel<'i>(
    devices: &[&'i Device],
    check: impl Fn(&Device) -> Result<(), String> + Sync,
) -> DeviceResults<'i> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for device in devices {
            threads.push(scope.spawn(|| check(device)));
        }

        let mut results = DeviceResults::default();
        for (&device, thread) in devices.iter().zip(threads) {
            match thread.join() {
                Ok(Ok(())) => results.passed.push(device),
                Ok(Err(reason)) => results.failures.push(failure_on(device, &reason)),
                Err(_) => results.failures.push("the check panicked".into()),
            }
        }
        results
    })
}
