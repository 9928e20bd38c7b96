//! The checks that use holders on one device: leases exclude and share, and memory is released.

use std::time::Duration;

use super::context::{Context, failure_on};
use super::holder::{Holder, Progress};
use super::holder_protocol::Access;
use super::report::{CheckResult, passed, skipped};
use crate::host::backoff::Backoff;
use crate::host::clock::Stopwatch;
use crate::host::gpu::devices::usage::Usage;
use crate::host::gpu::devices::{Device, MIB};

/// How much a holder allocates, unless that is more than an eighth of the device's memory.
const MAX_HELD_BYTES: u64 = 1024 * MIB;
const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Checks that a second run waits for the first one's lease, and then gets the device.
pub fn contention(context: &mut Context) -> CheckResult {
    on_probed_device(context, LeaseTest::contention)
}

/// Checks that two runs which each name an amount of memory can use the device together.
pub fn sharing(context: &mut Context) -> CheckResult {
    on_probed_device(context, LeaseTest::sharing)
}

/// Checks that a process's GPU memory is released when its run is cancelled.
pub fn memory_after_cancel(context: &mut Context) -> CheckResult {
    on_probed_device(context, |test| test.memory_release(Holder::cancel))
}

/// Checks that a process's GPU memory is released when the process gets SIGKILL.
pub fn memory_after_kill(context: &mut Context) -> CheckResult {
    on_probed_device(context, |test| {
        test.memory_release(Holder::kill_cuda_process)
    })
}

/// Checks that a process's GPU memory is released when ci-run itself gets SIGKILL.
pub fn memory_after_ci_run_killed(context: &mut Context) -> CheckResult {
    on_probed_device(context, |test| test.memory_release(Holder::kill))
}

fn on_probed_device<'a>(
    context: &'a Context,
    check: impl FnOnce(&LeaseTest<'a>) -> CheckResult,
) -> CheckResult {
    let Some(device) = context.probed_device else {
        return skipped("no device has passed the probe");
    };
    let held_bytes = match device.memory {
        Some(total) => MAX_HELD_BYTES.min(total / 8),
        None => MAX_HELD_BYTES / 8,
    };
    let test = LeaseTest {
        context,
        device,
        held_bytes,
    };
    check(&test).map_err(|reason| failure_on(device, &reason))
}

/// The set-up of one check in this file.
struct LeaseTest<'a> {
    context: &'a Context<'a>,
    device: &'a Device,
    /// How much each holder allocates on the device.
    held_bytes: u64,
}

impl LeaseTest<'_> {
    fn contention(&self) -> CheckResult {
        let mut first = self.start_and_await_holder(Access::Whole)?;
        let mut second = Holder::start(self.device, self.held_bytes, Access::Whole)?;
        let waits_for_first = match second.next_progress(self.context.timeout())? {
            Progress::Waiting(reason) => reason.blocking_runs.contains(&first.pid()),
            Progress::Holding => false,
        };
        if !waits_for_first {
            let failure = "a second run did not see the first one's lease; \
                           do file locks work in the lock folder?";
            return Err(failure.into());
        }
        first.cancel();
        self.await_holding(&mut second)?;
        passed("a second run waited for the first, and then computed")
    }

    fn sharing(&self) -> CheckResult {
        if self.device.is_exclusive_process {
            return skipped("the device is in exclusive-process mode, so it is never shared");
        }
        if self.device.memory.is_none() {
            return skipped("the device does not count its memory, so it is never shared");
        }
        let _first = self.start_and_await_holder(Access::Shared)?;
        let _second = self.start_and_await_holder(Access::Shared)?;
        passed(format!(
            "two runs held {} MiB each on one device",
            self.held_bytes / MIB
        ))
    }

    /// Starts a holder, applies `stop_holder` to it, and checks that its memory is released.
    fn memory_release(&self, stop_holder: fn(&mut Holder)) -> CheckResult {
        let inventory = self.context.inventory;
        let device = self.device;
        let margin = self.held_bytes / 2;

        // If the memory of an earlier check's holder were released during this check, that would
        // hide this holder's allocation.
        if let Some(initial_usage) = self.context.initial_usage.get(device.uuid.as_str()) {
            self.await_usage_near(initial_usage, margin / 2, self.context.timeout() / 2)?;
        }
        let usage_before = inventory.usage(device)?;
        let mut holder = self.start_and_await_holder(Access::Whole)?;
        let usage_while_held = inventory.usage(device)?;
        let driver_shows_holder = usage_while_held.exceeds(&usage_before, device, margin);

        let stopwatch = Stopwatch::start();
        let timeout = self.context.timeout();
        stop_holder(&mut holder);
        if !holder.await_exit(timeout) {
            return Err("the holder's CUDA process did not end".into());
        }
        if !driver_shows_holder {
            return self.result_for_invisible_holder();
        }

        let time_left = timeout.saturating_sub(stopwatch.elapsed());
        if !self.await_usage_near(&usage_before, margin, time_left)? {
            return Err(format!(
                "the memory was still in use {} s after its holder was ended",
                timeout.as_secs()
            ));
        }
        passed(format!(
            "{} MiB came back in {:.2} s",
            self.held_bytes / MIB,
            stopwatch.elapsed().as_secs_f64()
        ))
    }

    /// A holder that the driver does not show is a failure only on a device that counts its memory.
    fn result_for_invisible_holder(&self) -> CheckResult {
        if self.device.memory.is_some() && !self.device.is_numa_node {
            return Err("the driver does not show the memory that a process holds".into());
        }
        skipped(
            "the process ended, but the driver shows neither processes nor memory \
             that can be relied on",
        )
    }

    /// Returns whether the device's usage fell to within `margin` bytes of `target` in time.
    fn await_usage_near(
        &self,
        target: &Usage,
        margin: u64,
        timeout: Duration,
    ) -> Result<bool, String> {
        let stopwatch = Stopwatch::start();
        let mut backoff = Backoff::up_to(MEMORY_POLL_INTERVAL);
        loop {
            let usage = self.context.inventory.usage(self.device)?;
            if !usage.exceeds(target, self.device, margin) {
                return Ok(true);
            }
            if stopwatch.elapsed() > timeout {
                return Ok(false);
            }
            backoff.sleep();
        }
    }

    fn start_and_await_holder(&self, access: Access) -> Result<Holder, String> {
        let mut holder = Holder::start(self.device, self.held_bytes, access)?;
        self.await_holding(&mut holder)?;
        Ok(holder)
    }

    /// Waits until the holder has its lease and its memory. An error names its last wait reason.
    fn await_holding(&self, holder: &mut Holder) -> Result<(), String> {
        let mut waited_for = String::new();
        loop {
            match holder.next_progress(self.context.timeout()) {
                Ok(Progress::Holding) => return Ok(()),
                Ok(Progress::Waiting(reason)) => {
                    waited_for = format!("; it waited for {}", reason.description);
                }
                Err(failure) => return Err(format!("{failure}{waited_for}")),
            }
        }
    }
}
