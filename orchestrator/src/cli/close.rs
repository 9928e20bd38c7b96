//! `ci-run close`, which tells the merge of a shared run that no further job will join.

use crate::error::{Result, exit};
use crate::project::Project;
use crate::run::shared::observer::SharedRun;
use crate::run::shared::run_id::RunId;

const AFTER_HELP: &str = "\
Example:
  ci-run close --run-id auto

Run this after all jobs of the run have ended, whether or not they passed. A job may fail before it
starts ci-run, and `merge --wait` would otherwise go on waiting for it.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The shared run's id. `auto` takes the id of the CI system's pipeline
    #[arg(long, value_name = "ID")]
    run_id: RunId,
}

pub fn run(args: Args) -> Result<u8> {
    SharedRun::open(Project::find().ok().as_ref(), &args.run_id, &[])?.close()?;
    Ok(exit::GREEN)
}
