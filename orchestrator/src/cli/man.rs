//! `ci-run man`

use std::path::PathBuf;

use crate::error::{Error, OrMachine, Result, exit};
use crate::host::streams::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run man | man -l -
  ci-run man --out ~/.local/share/man/man1")]
pub struct Args {
    /// Write that page and one for each verb into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, command: clap::Command) -> Result<u8> {
    let command = command.disable_help_subcommand(true);
    if let Some(folder) = args.out {
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, &folder))
            .map_err(|cause| Error::input(format!("--out {}: {cause}", folder.display())))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command)
            .render(&mut page)
            .or_machine(|| "write the man page")?;
        print(&String::from_utf8_lossy(&page))?;
    }
    Ok(exit::GREEN)
}
