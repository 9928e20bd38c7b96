//! The command line: one file for each verb.

mod args;
mod list;
mod machine;
mod merge;
mod sweep;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::{Error, OrMachine, Result};

/// Runs a stage's tests in balanced parts, each with its own servers, ports and GPUs.
#[derive(Parser)]
#[command(name = "ci-run", version)]
struct Cli {
    /// Change to this directory first
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Run,
    /// Print the entries that a stage or a set of facts selects, with no collection
    List(list::Args),
    /// Show this machine's GPUs, who holds them, and its facts
    Machine(machine::Args),
    /// End the processes that dead runs left behind
    Sweep(sweep::Args),
    /// Make one report of parts that ran apart, and check it against the plan
    Merge(merge::Args),
}

/// Runs the command line of this process and returns its exit code.
pub fn main() -> ExitCode {
    if let Some(code) = crate::machine::internal_main().or_else(crate::runner::internal_main) {
        return code;
    }
    ExitCode::from(dispatch(Cli::parse()).unwrap_or_else(|error| {
        eprint!("{error}");
        error.exit_code()
    }))
}

fn dispatch(cli: Cli) -> Result<u8> {
    if let Some(directory) = &cli.directory {
        std::env::set_current_dir(directory)
            .map_err(|cause| Error::input(format!("-C {}: {cause}", directory.display())))?;
    }
    match cli.verb {
        Verb::Run => Ok(0),
        Verb::List(args) => list::run(args),
        Verb::Machine(args) => machine::run(args),
        Verb::Sweep(args) => sweep::run(args),
        Verb::Merge(args) => merge::run(args),
    }
}

/// Writes to standard output. A reader that left early, as `head` does, is no fault.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.or_machine(|| "write to standard output"),
    }
}

fn print_json(document: &impl serde::Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(document).or_machine(|| "write JSON")? + "\n"))
}
