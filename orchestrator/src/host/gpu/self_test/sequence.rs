//! Runs the checks of the self-test in order.

use super::context::Context;
use super::report::{Check, CheckResult, Finding, Outcome, Report};
use super::{device_checks, lease_checks};
use crate::error::Result;
use crate::host::clock::Stopwatch;
use crate::host::gpu::driver::Inventory;
use crate::host::gpu::status::MachineStatus;

type CheckFunction = fn(&mut Context) -> CheckResult;

/// The checks with their names. Those after `probe` use a device that has passed it.
const CHECKS: [(&str, CheckFunction); 8] = [
    ("inventory", device_checks::inventory),
    ("mask", device_checks::masks),
    ("probe", device_checks::probes),
    ("contention", lease_checks::contention),
    ("sharing", lease_checks::sharing),
    ("memory-after-cancel", lease_checks::memory_after_cancel),
    ("memory-after-kill", lease_checks::memory_after_kill),
    (
        "memory-after-ci-run-killed",
        lease_checks::memory_after_ci_run_killed,
    ),
];

/// Runs all checks on the real GPUs. `on_check` receives each result as soon as it is known.
pub fn run(mut on_check: impl FnMut(&Check)) -> Result<Report> {
    let inventory = Inventory::discover(None)?;
    let machine = MachineStatus::of(&inventory)?;
    let mut context = Context::new(&inventory)?;

    let mut checks = Vec::new();
    for (name, function) in CHECKS {
        let check = run_check(&mut context, name, function);
        on_check(&check);
        checks.push(check);
    }
    Ok(Report {
        machine,
        ci_run_version: env!("CARGO_PKG_VERSION"),
        passed: checks.iter().all(|check| check.result != Outcome::Failed),
        checks,
    })
}

fn run_check(context: &mut Context, name: &'static str, function: CheckFunction) -> Check {
    let stopwatch = Stopwatch::start();
    let result = if context.timeout().is_zero() {
        Err("the checks before it took all the time".into())
    } else {
        function(context)
    };
    let finding = result.unwrap_or_else(|failure| Finding {
        outcome: Outcome::Failed,
        detail: failure,
    });
    Check {
        name,
        result: finding.outcome,
        detail: finding.detail,
        duration_s: stopwatch.elapsed().as_millis() as f64 / 1000.0,
    }
}
