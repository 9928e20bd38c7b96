//! `ci-run plan`

use super::planning::Planning;
use crate::error::{Result, exit};
use crate::host::streams::{print, print_json, say};
use crate::project::Project;
use crate::project::disk::git;
use crate::results::report::{self, one_line, quoted};
use crate::run::session::state::Session;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run plan --stage B200-PyTorch-1 --parts auto --target 30m
  ci-run plan --stage B200-PyTorch-1 --parts 4 --json > plan.json")]
pub struct Args {
    /// Print the plan as JSON: the file that --plan takes
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    planning: Planning,
}

pub fn run(Args { json, planning }: Args) -> Result<u8> {
    let project = Project::find()?;
    let (stage, narrowing) = planning.stage_choice().resolve(&project)?;
    let parts = planning.parts(&stage, None)?;
    let mut prepared =
        Session::new(&project, stage, planning.settings()?)?.prepare(&narrowing, parts)?;
    prepared.plan.commit = git::checkout(&project.root).map(|checkout| checkout.commit);
    for (entry, output) in &prepared.import_errors {
        say(&format!(
            "warning: {} cannot be imported, and will be failed\n{}",
            one_line(entry),
            quoted(output, 5, 25)
        ));
    }
    if json {
        print_json(&prepared.plan)
    } else {
        print(&report::overview::of_plan(&prepared.plan))
    }?;
    Ok(exit::GREEN)
}
