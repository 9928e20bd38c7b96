//! `ci-run merge`

use std::path::PathBuf;

use super::{print, print_json, store};
use crate::error::Result;
use crate::project::Project;
use crate::report::{self, gather};
use crate::verdict::{self, Scope};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ci-run merge --plan plan.json downloads/ --out merged")]
pub struct Args {
    /// The plan that the parts ran, from `ci-run plan --json`
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// A run's folder, a part's folder, or a folder of such folders
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Where to put the reports, with the plan and a copy of each part
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Update the durations file with what these tests and their set-up took
    #[arg(long)]
    store_durations: bool,
    /// Print report.json in place of the summary
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let plan = crate::project::read_plan(&args.plan)?;
    let (journals, warnings) = gather::find(&args.folders, &args.out)?;
    gather::copy_into(&args.out, &verdict::counted(&plan, &journals))?;
    report::write_json(&args.out, "plan.json", &plan)?;
    let mut merged = verdict::judge(&plan, &journals, Scope::Merged);
    if args.store_durations {
        store::durations(&Project::find()?, &plan, &journals, &merged)?;
    }
    drop(journals);
    merged.add_faults(warnings);
    report::write(&args.out, &merged)?;
    if args.json { print_json(&merged) } else { print(&report::summary(&merged, &args.out)) }?;
    Ok(merged.exit_code())
}
