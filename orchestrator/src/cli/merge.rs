//! `ci-run merge`, which makes one report of parts that ran apart.

use crate::pipeline::shared_run::MergedRun;
use crate::pipeline::shared_run::merge_shared_run;
use crate::project::syntax::values::Time;
use crate::run::Finished;
use crate::run::shared::run_id::RunId;
use crate::run::shared::stage::Patience;
use std::path::PathBuf;

use crate::error::Result;
use crate::host::streams::{print, print_json};
use crate::pipeline::merge::{MergedPipeline, merge_pipeline};
use crate::project::Project;
use crate::results::report::{self, github};
use crate::results::run_folder::RunFolder;
use crate::run::merge::{MergeRequest, merge_stage};

const AFTER_HELP: &str = "\
Examples:
  ci-run merge --plan plan.json downloads/ --out merged              the parts of one stage
  ci-run merge --plan plans/pipeline.json downloads/ --out merged    the jobs of a pipeline
  ci-run merge --store URL --run-id ID --wait --out merged           the jobs of a shared run

A planned test that has no result makes the merge red.

Exit codes: 0 green, 1 red, 2 wrong input, 3 the machine is at fault.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The plan that the parts ran, as written by `ci-run plan --json`. To merge a pipeline, give
    /// the pipeline.json that `ci-run pipeline --emit` wrote
    #[arg(long, value_name = "FILE", required_unless_present = "run_id")]
    plan: Option<PathBuf>,
    /// The results to merge. Each is a run's folder, a part's folder, or a folder of such folders
    #[arg(required_unless_present = "run_id", value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Merge the shared run with this id from the store. `auto` takes the id of the CI system's
    /// pipeline
    #[arg(long, value_name = "ID", conflicts_with_all = ["plan", "folders"])]
    run_id: Option<RunId>,
    /// The stages that the shared run must have, separated by commas [default: those of its
    /// pipeline, or else those that jobs have joined so far]
    #[arg(long, value_name = "NAMES", requires = "run_id", value_delimiter = ',')]
    stage: Vec<String>,
    /// Wait until every test has an outcome or no job is left, but no longer than TIME
    #[arg(long, value_name = "TIME", requires = "run_id", num_args = 0..=1, require_equals = true, default_missing_value = "30d")]
    wait: Option<Time>,
    /// Write the reports to this folder, with the plan and a copy of each part
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Save how long the tests and their set-up took in the durations file, to balance later plans
    #[arg(long)]
    store_durations: bool,
    /// Print report.json, or a pipeline's pipeline.json, to stdout instead of the summary
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let request = args.request();
    if let Some(run_id) = &args.run_id {
        let patience = Patience::new(args.wait.unwrap_or_default().0);
        let stages: Vec<_> = args
            .stage
            .iter()
            .map(|name| name.trim().to_owned())
            .collect();
        match merge_shared_run(request, run_id, &stages, patience)? {
            MergedRun::Stage(merged) => print_stage(&args, &merged),
            MergedRun::Pipeline(merged) => print_pipeline(&args, &merged),
        }
    } else if request.plan_file.ends_with(RunFolder::PIPELINE) {
        print_pipeline(&args, &merge_pipeline(&request)?)
    } else {
        print_stage(&args, &merge_stage(&request)?)
    }
}

fn print_stage(args: &Args, merged: &Finished) -> Result<u8> {
    let stages = [(&merged.report, args.out.clone())];
    github::publish(project_for_annotations().as_ref(), "", &stages);
    if args.json {
        print_json(&merged.report)?;
    } else {
        print(&report::summary(&merged.report, &args.out))?;
    }
    Ok(merged.report.exit_code())
}

fn print_pipeline(args: &Args, merged: &MergedPipeline) -> Result<u8> {
    let pipeline = &merged.pipeline;
    let folder = &merged.folder.path;
    github::publish_pipeline(project_for_annotations().as_ref(), pipeline, folder);
    super::pipeline::print_pipeline_result(pipeline, folder, args.json)
}

impl Args {
    fn request(&self) -> MergeRequest {
        MergeRequest {
            plan_file: self.plan.clone().unwrap_or_default(),
            folders: self.folders.clone(),
            out: self.out.clone(),
            store_durations: self.store_durations,
            shared_run: None,
        }
    }
}

/// A merge needs no checkout, but with one the annotations in GitHub Actions can name files.
fn project_for_annotations() -> Option<Project> {
    if github::is_in_actions() {
        Project::find().ok()
    } else {
        None
    }
}
