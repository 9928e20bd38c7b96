//! `ci-run sweep`: ends what dead runs left behind.

use crate::error::{Result, exit};
use crate::host::streams::{print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let ended = crate::host::process::ledger::sweep()?;
    if args.json {
        print_json(&serde_json::json!({"version": 1, "ended": ended}))?;
    } else if ended.is_empty() {
        print("Nothing was left behind.\n")?;
    } else {
        print(
            &ended
                .iter()
                .map(|process| format!("ended {process}\n"))
                .collect::<String>(),
        )?;
    }
    Ok(exit::GREEN)
}
