//! `ci-run completions`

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
    // clap_complete panics when a write fails, so it does not get standard output.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "ci-run", &mut script);
    // Its bash script spells a name with a hyphen in two ways, and then completes nothing after a verb.
    print(&String::from_utf8_lossy(&script).replace("ci__subcmd__run", "ci__run"))?;
    Ok(exit::GREEN)
}
