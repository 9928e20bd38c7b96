//! `ci-run repro`

use super::earlier::Source;
use super::run::{Output, Profiling, publish};
use crate::error::Result;
use crate::project::Project;
use crate::run::part_choice::PartName;
use crate::run::replay::repro::{Repro, repeat_part};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ci-run repro downloads/results --part 2\n  ci-run repro latest --part 0 --pdb"
)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The part: 2 or part2 [default: the only one in the folder]
    #[arg(long, value_name = "K")]
    part: Option<PartName>,
    #[command(flatten)]
    profiling: Profiling,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<u8> {
    let mut project = Project::find()?;
    let repro = Repro {
        folder: args.source.folder,
        part: args.part,
        simulate_gpus: args.source.simulate_gpus,
        profiler: args.profiling.profiler,
        out: args.output.out.clone(),
        options: args.output.options(),
    };
    let finished = repeat_part(&mut project, repro)?;
    let exit_code = args.output.print(&finished);
    publish(&project, &finished);
    exit_code
}
