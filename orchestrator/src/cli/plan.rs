//! `ci-run plan`, which shows how a stage would be divided into parts.

use super::planning::PlanningFlags;
use crate::error::{Result, exit};
use crate::host::streams::{eprint_line, print, print_json};
use crate::host::text::{one_line, quote_lines};
use crate::project::Project;
use crate::results::report;
use crate::run::plan_only::plan_stage;

const AFTER_HELP: &str = "\
Examples:
  ci-run plan --stage B200-PyTorch-1 --parts auto --target 30m       parts of at most 30 minutes
  ci-run plan --stage B200-PyTorch-1 --parts 4 --json > plan.json    a plan for four machines

Planning runs the suites' setup commands and collects the tests. To run a part of a saved plan, use
`ci-run --plan plan.json --part K`.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Print the plan as JSON, which `run --plan` and `merge --plan` read
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    planning: PlanningFlags,
}

pub fn run(args: Args) -> Result<u8> {
    args.planning.refuse_parts_by_cpus()?;
    let project = Project::find()?;
    let (stage, narrowing) = args.planning.resolve(&project)?;
    let parts = args.planning.parts(&stage, None)?;
    let settings = args.planning.settings()?;
    let prepared = plan_stage(
        &project,
        stage,
        settings,
        &narrowing,
        parts,
        args.planning.affected,
    )?;

    for (entry, output) in &prepared.import_errors {
        eprint_line(&format!(
            "warning: {} cannot be imported, and will be failed\n{}",
            one_line(entry),
            quote_lines(output, 5, 25)
        ));
    }
    if args.json {
        print_json(&prepared.plan)?;
    } else {
        print(&report::overview::of_plan(&prepared.plan))?;
    }
    Ok(exit::GREEN)
}
