//! `ci-run repro`, which runs again what one part of an earlier run really ran.

use super::earlier::EarlierRunFlags;
use super::run::{OutputFlags, ProfilerFlags, publish_to_github};
use crate::error::Result;
use crate::project::Project;
use crate::run::part_choice::PartName;
use crate::run::replay::repro::{ReproRequest, repeat_part};

const AFTER_HELP: &str = "\
Examples:
  ci-run repro downloads/results --part 2    a part of a run that was downloaded from CI
  ci-run repro --run-id github-81 --part 2   a part of a shared run, from the store
  ci-run repro latest --part 0 --pdb         a part of the last run, with pdb at each failure

The same tests run in the same order and in the same workers, with the earlier run's settings and
`env`. The code comes from your checkout.

Exit codes: 0 green, 1 red, 2 wrong input, 3 the machine is at fault, 128+N stopped by signal N.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    earlier: EarlierRunFlags,
    /// The part to repeat, such as 2 or part2 [default: the only part in the folder]
    #[arg(long, value_name = "K")]
    part: Option<PartName>,
    #[command(flatten)]
    profiling: ProfilerFlags,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(args: Args) -> Result<u8> {
    let mut project = Project::find()?;
    let request = ReproRequest {
        folder: args.earlier.folder(&project)?,
        part: args.part,
        simulate_gpus: args.earlier.simulate_gpus,
        profiler: args.profiling.profiler,
        out: args.output.out.clone(),
        options: args.output.options(),
    };
    let finished = repeat_part(&mut project, request)?;

    let exit_code = args.output.print(&finished);
    publish_to_github(&project, &finished);
    exit_code
}
