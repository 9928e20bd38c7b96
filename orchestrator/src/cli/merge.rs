//! `ci-run merge`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{history, store};
use crate::error::Result;
use crate::executor::Console;
use crate::journal::Journal;
use crate::journal::file::read_run;
use crate::journal::record::Fault;
use crate::pipeline::format::FILE;
use crate::plan::format::Plan;
use crate::project::{Project, read_pipeline, read_plan};
use crate::report::{self, gather, github, html, one_line};
use crate::run;
use crate::streams::{print, print_json, say};
use crate::verdict::{self, Report, Scope};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ci-run merge --plan plan.json downloads/ --out merged")]
pub struct Args {
    /// The plan that the parts ran, from `ci-run plan --json`; or the pipeline.json of `pipeline --emit`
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
    if args.plan.ends_with(FILE) {
        return merge_pipeline(&args);
    }
    let plan = read_plan(&args.plan)?;
    let (journals, warnings) = gather::find(&args.folders, &args.out)?;
    let (merged, _) = merge(&args, Project::find().ok().as_ref(), &plan, &journals, warnings, &args.out)?;
    github::publish(project_for_github().as_ref(), "", &[(&merged, args.out.clone())]);
    if args.json { print_json(&merged) } else { print(&report::summary(&merged, &args.out)) }?;
    Ok(merged.exit_code())
}

/// A merge needs no checkout, but with one its annotations name files.
fn project_for_github() -> Option<Project> {
    github::is_here().then(Project::find)?.ok()
}

fn merge(
    args: &Args,
    project: Option<&Project>,
    plan: &Plan,
    journals: &[Journal],
    faults: Vec<Fault>,
    out: &Path,
) -> Result<(Report, html::Stage)> {
    let counted = verdict::counted(plan, journals);
    gather::copy_into(out, &counted)?;
    report::write_json(out, "plan.json", plan)?;
    let mut merged = verdict::judge(plan, journals, Scope::Merged);
    if args.store_durations {
        store::durations(&Project::find()?, plan, journals, &merged)?;
    }
    merged.add_faults(faults);
    let shown = report::write_judged(out, &merged, &html::Sources { plan, journals: &counted })?;
    // A merge needs no project, and may stand in another one.
    project
        .filter(|project| project.stage(Some(&plan.stage)).is_ok())
        .inspect(|project| history::remember(project, &merged));
    Ok((merged, shown))
}

fn merge_pipeline(args: &Args) -> Result<u8> {
    let (mut pipeline, plans) = (read_pipeline(&args.plan)?, args.plan.with_file_name("."));
    let (journals, warnings) = gather::find(&args.folders, &args.out)?;
    warnings.iter().for_each(|warning| say(&format!("warning: {}", one_line(&warning.message))));
    let mut by_stage: BTreeMap<String, Vec<Journal>> = BTreeMap::new();
    for journal in journals {
        // A part that is of no stage, or cannot be read, makes the first stage red.
        let known = pipeline.stages.iter().find(|stage| **stage == journal.begin.stage);
        by_stage.entry(known.or(pipeline.stages.first()).cloned().unwrap_or_default()).or_default().push(journal);
    }
    run::folder::create_ignored(&args.out)?;
    let project = Project::find().ok();
    let mut stages = Vec::new();
    for stage in pipeline.stages.clone() {
        let (plan, out) = (read_plan(&plans.join(&stage).join("plan.json"))?, args.out.join(&stage));
        let mut journals = by_stage.remove(&stage).unwrap_or_default();
        // The matrix has no job for an empty part, so its journal is the one written with the plan.
        let is_given = |name: &String| journals.iter().any(|one| one.begin.part == *name && one.begin.stage == stage);
        let empty = plan.layout.parts.iter().filter(|part| part.tests.is_empty() && !is_given(&part.name));
        let unrun: Vec<_> = empty.flat_map(|part| read_run(&plans.join(&stage).join(&part.name))).flatten().collect();
        journals.extend(unrun);
        let (merged, shown) = merge(args, project.as_ref(), &plan, &journals, Vec::new(), &out)?;
        Console::stage_ended(&merged, &out);
        pipeline.take_report(&merged);
        stages.push(shown.within(&pipeline));
    }
    pipeline.conclude();
    report::write_pipeline_page(&args.out, &pipeline, &stages)?;
    report::write_json(&args.out, FILE, &pipeline)?;
    github::publish_pipeline(project_for_github().as_ref(), &pipeline, &args.out);
    super::pipeline::show(&pipeline, &args.out, args.json)
}
