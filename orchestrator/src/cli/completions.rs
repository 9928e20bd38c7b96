//! `ci-run completions`: prints a completion script for a shell.

use clap_complete::Shell;

use crate::error::{Result, exit};
use crate::host::streams::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(ci-run completions bash)
  ci-run completions fish > ~/.config/fish/completions/ci-run.fish")]
pub struct Args {
    /// The shell to write a script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args, mut command: clap::Command) -> Result<u8> {
    // clap_complete panics when a write fails, so it writes to a buffer and not to stdout.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "ci-run", &mut script);
    // clap_complete's bash script encodes the hyphen of `ci-run` in two different ways. Unless they
    // are made to agree, the script completes nothing after a subcommand.
    let script = String::from_utf8_lossy(&script).replace("ci__subcmd__run", "ci__run");
    print(&script)?;
    Ok(exit::GREEN)
}
