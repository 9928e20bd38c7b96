//! `ci-run machine`: shows the machine's GPUs and facts or, with `--check`, tests the GPUs.

use crate::error::{Result, exit};
use crate::host::debug_log::OrLog;
use crate::host::gpu::self_test::{self, Check};
use crate::host::gpu::{MachineStatus, Simulated};
use crate::host::streams::{eprint_line, print, print_json};
use crate::host::text::one_line;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Test the driver, masks and leases on the real GPUs, in under two minutes. Exits with 3 if
    /// a check fails
    #[arg(long, conflicts_with = "simulate_gpus")]
    check: bool,
    /// Show simulated GPUs, such as B200:4, in place of the real ones
    #[arg(long, value_name = "NAME:COUNT")]
    simulate_gpus: Option<Simulated>,
}

pub fn run(args: Args) -> Result<u8> {
    if args.check {
        run_self_test(&args)
    } else {
        show_status(&args)
    }
}

fn show_status(args: &Args) -> Result<u8> {
    let status = MachineStatus::read(args.simulate_gpus.as_ref())?;
    if args.json {
        print_json(&status)?;
    } else {
        print(&status.to_string())?;
    }
    Ok(exit::GREEN)
}

fn run_self_test(args: &Args) -> Result<u8> {
    let report = self_test::run(|check| print_check(check, args))?;
    if args.json {
        print_json(&report)?;
    }
    if report.passed {
        Ok(exit::GREEN)
    } else {
        Ok(exit::MACHINE_FAULT)
    }
}

/// With `--json` the line goes to stderr, so that stdout holds only the document.
fn print_check(check: &Check, args: &Args) {
    let outcome = check.result.label();
    let line = format!("{outcome:<8}{:<28}{}", check.name, one_line(&check.detail));
    if args.json {
        eprint_line(&line);
    } else {
        print(&format!("{line}\n")).or_log("print the result of a check");
    }
}
