//! Waits until devices that are already leased have released the memory of exited processes.

use std::time::Duration;

use super::cancel::Cancel;
use super::health::{Availability, OtherUsers, SETTLE_TIME, describe_wait_for_memory};
use super::pool::{DRIVER_POLL_INTERVAL, Pool};
use crate::host::backoff::Backoff;
use crate::host::clock::Stopwatch;
use crate::host::gpu::devices::Device;
use crate::host::gpu::devices::usage::{MEMORY_TOLERANCE, Reading, Usage};
use crate::host::process::ledger;

impl Pool {
    /// Waits for the memory of a process tree that has exited, and returns whether the lease on
    /// `devices` is still usable.
    ///
    /// `share` is the lease's bytes on each device, if the lease shares its devices. `on_wait`
    /// receives the text that follows "waiting for".
    pub fn await_memory(
        &self,
        devices: &[Device],
        share: Option<u64>,
        mut other_users: OtherUsers,
        cancel: &Cancel,
        mut on_wait: impl FnMut(String),
    ) -> bool {
        let is_nested_run = !ledger::enclosing_claims().is_empty();
        if is_nested_run {
            other_users = OtherUsers::Present;
        }
        for device in devices {
            let is_usable = match (share, other_users) {
                (Some(bytes), OtherUsers::Absent) => {
                    self.await_room(device, bytes, cancel, &mut on_wait)
                }
                (None, OtherUsers::Absent) => {
                    self.await_free(device, other_users, cancel, &mut on_wait)
                }
                (None, OtherUsers::Present) if self.health.driver_lists_programs(device) => {
                    self.await_free(device, other_users, cancel, &mut on_wait)
                }
                (_, OtherUsers::Present) => {
                    self.await_fall_in_use(device, share, cancel, &mut on_wait);
                    true
                }
            };
            if !is_usable {
                return false;
            }
        }
        true
    }

    /// Waits until `bytes` are free on a shared device, and returns whether that happened in time.
    ///
    /// A device that stays full is not left out as stuck. The other users' processes may be
    /// unlisted, or may use more than they asked for.
    pub(super) fn await_room(
        &self,
        device: &Device,
        bytes: u64,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
    ) -> bool {
        let has_room = |usage: &Usage| usage.has_room_for(device, bytes);
        self.poll_usage(device, self.health.timeout(), cancel, on_wait, has_room)
    }

    /// Waits until the device is free. Returns false if it is unavailable, or once cancelled.
    fn await_free(
        &self,
        device: &Device,
        other_users: OtherUsers,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
    ) -> bool {
        let mut backoff = Backoff::up_to(DRIVER_POLL_INTERVAL);
        let mut has_reported = false;
        while !cancel.is_cancelled() {
            let reading = self.inventory.quick_reading(device);
            let description = match self.health.assess(device, &reading, other_users) {
                Availability::Free => return true,
                Availability::Unavailable(_) => return false,
                Availability::Busy(description) => description,
            };
            if !has_reported {
                on_wait(description);
                has_reported = true;
            }
            backoff.sleep();
        }
        false
    }

    /// Waits a short time for the memory in use to fall.
    ///
    /// While the device has live processes that the driver may not list, such a fall is the only
    /// sign that the exited processes' memory has been released.
    fn await_fall_in_use(
        &self,
        device: &Device,
        share: Option<u64>,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
    ) {
        let mut highest_use = 0;
        let is_released = |usage: &Usage| {
            let used = usage.memory.unwrap_or(0);
            highest_use = highest_use.max(used);
            let has_fallen = used + MEMORY_TOLERANCE < highest_use;
            let has_room = share.is_some_and(|bytes| usage.has_room_for(device, bytes));
            has_room || has_fallen || self.health.is_memory_at_baseline(device, usage)
        };
        let timeout = SETTLE_TIME.min(self.health.timeout());
        self.poll_usage(device, timeout, cancel, on_wait, is_released);
    }

    /// Reads the device until `is_ready` accepts its usage. Returns false after a timeout, an
    /// error from the driver, or a cancellation.
    fn poll_usage(
        &self,
        device: &Device,
        timeout: Duration,
        cancel: &Cancel,
        on_wait: &mut impl FnMut(String),
        mut is_ready: impl FnMut(&Usage) -> bool,
    ) -> bool {
        let stopwatch = Stopwatch::start();
        let mut backoff = Backoff::up_to(DRIVER_POLL_INTERVAL);
        let mut has_reported = false;
        while !cancel.is_cancelled() && stopwatch.elapsed() <= timeout {
            match self.inventory.quick_reading(device) {
                Reading::Usage(usage) if is_ready(&usage) => return true,
                Reading::Failed(_) => return false,
                Reading::Usage(_) | Reading::NoAnswer => {}
            }
            if !has_reported {
                on_wait(describe_wait_for_memory(device));
                has_reported = true;
            }
            backoff.sleep();
        }
        false
    }
}
