//! `ci-run sweep`: kills the processes that dead runs left behind.

use crate::error::{Result, exit};
use crate::host::process::ledger;
use crate::host::streams::{print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let killed = ledger::sweep()?;
    if args.json {
        print_json(&serde_json::json!({"version": 1, "ended": killed}))?;
    } else if killed.is_empty() {
        print("Nothing was left behind.\n")?;
    } else {
        let lines: String = killed
            .iter()
            .map(|process| format!("ended {process}\n"))
            .collect();
        print(&lines)?;
    }
    Ok(exit::GREEN)
}
