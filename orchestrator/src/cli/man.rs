//! `ci-run man`: generates man pages from the definition of the command line.

use std::path::{Path, PathBuf};

use crate::error::{Error, OrMachineFault, Result, exit};
use crate::host::streams::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run man | man -l -
  ci-run man --out ~/.local/share/man/man1")]
pub struct Args {
    /// Write the main page and a page for each subcommand into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, command: clap::Command) -> Result<u8> {
    let command = command.disable_help_subcommand(true);
    match args.out {
        Some(folder) => write_all_pages(command, &folder)?,
        None => print_main_page(command)?,
    }
    Ok(exit::GREEN)
}

fn write_all_pages(command: clap::Command, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|cause| Error::input(format!("--out {}: {cause}", folder.display())))
}

fn print_main_page(command: clap::Command) -> Result<()> {
    let mut page = Vec::new();
    clap_mangen::Man::new(command)
        .render(&mut page)
        .or_machine_fault(|| "write the man page")?;
    print(&String::from_utf8_lossy(&page))
}
