//! `ci-run merge`

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::host::hash::hash;
use crate::host::streams::{print, print_json, say};
use crate::pipeline::executor::Console;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::disk::git;
use crate::results::durations;
use crate::results::folder::gather::{self, Gap};
use crate::results::folder::pipeline_files::read_pipeline;
use crate::results::folder::plan_file::read_plan;
use crate::results::folder::{Claim, Contents};
use crate::results::history::record::remember;
use crate::results::journal::Journal;
use crate::results::journal::fault::{FaultCode, Severity};
use crate::results::journal::file::read_run;
use crate::results::pipeline::Pipeline;
use crate::results::report::{self, github, html, one_line};
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{self, Scope, other_commits};
use crate::run::conclusion::{Split, conclude_stage};
use crate::run::failures;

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
    if args.store_durations {
        Project::find()?;
    }
    if args.plan.ends_with(RunFolder::PIPELINE) {
        return merge_pipeline(&args);
    }
    let plan = read_plan(&args.plan)?;
    let (journals, mut gaps) = gather::find(&args.folders, &args.out)?;
    gaps.retain(|gap| gap.stage.as_ref().is_none_or(|stage| *stage == plan.stage));
    gather::copies_to_replace(&args.out, &verdict::counted(&plan, &journals))?;
    let project = Project::find().ok();
    let mut claim = Claim::take(&args.out)?;
    claim.clear(&args.out, Contents::Merge)?;
    claim.commit();

    let has_all_splits = plan.elsewhere.is_empty();
    let mut splits = [gather_split(plan, journals, gaps, &args.out)?];
    refuse_other_commits(&mut splits[0], project.as_ref());
    conclude_stage(
        project.as_ref(),
        &mut splits,
        has_all_splits,
        Severity::Warning,
    );
    publish(&args, project.as_ref(), &splits[0])?;
    let [Split { report: merged, .. }] = splits;
    github::publish(
        project_for_github().as_ref(),
        "",
        &[(&merged, args.out.clone())],
    );
    if args.json {
        print_json(&merged)
    } else {
        print(&report::summary(&merged, &args.out))
    }?;
    Ok(merged.exit_code())
}

/// Results of an earlier commit may still lie in the folder. A plan may outlive its commit, so the one here counts too.
fn refuse_other_commits(split: &mut Split, project: Option<&Project>) {
    let Some(planned) = &split.plan.commit else {
        return;
    };
    // Parts that disagree among themselves have their fault already.
    let is_mixed = split
        .report
        .faults
        .iter()
        .any(|listed| listed.fault.code == FaultCode::MixedCommits);
    let Some(ran) = split.report.commit.as_ref().filter(|_| !is_mixed) else {
        return;
    };
    if project
        .and_then(|project| git::checkout(&project.root))
        .is_none_or(|here| here.commit != *ran)
    {
        split
            .report
            .add_faults(other_commits(planned, &split.journals));
    }
}

/// A merge needs no checkout, but with one its annotations name files.
fn project_for_github() -> Option<Project> {
    github::is_here().then(Project::find)?.ok()
}

/// Copies the parts that count to `out`, and judges them.
fn gather_split(plan: Plan, journals: Vec<Journal>, gaps: Vec<Gap>, out: &Path) -> Result<Split> {
    let counted = verdict::counted(&plan, &journals);
    gather::copy_into(out, &counted)?;
    report::write_json(out, RunFolder::PLAN, &plan)?;
    let folders: Vec<_> = counted
        .iter()
        .map(|journal| journal.folder.clone())
        .collect();
    let mut report = verdict::judge(&plan, &journals, Scope::Merged);
    report.add_faults(gaps.into_iter().map(|gap| gap.fault));
    let mut by_folder: BTreeMap<_, _> = journals
        .into_iter()
        .map(|journal| (journal.folder.clone(), journal))
        .collect();
    let journals = folders
        .iter()
        .filter_map(|folder| by_folder.remove(folder))
        .collect();
    Ok(Split {
        plan,
        journals,
        report,
        out: out.to_owned(),
    })
}

fn publish(
    args: &Args,
    project: Option<&Project>,
    Split {
        plan,
        journals,
        report,
        out,
    }: &Split,
) -> Result<html::Stage> {
    if args.store_durations {
        durations::store(&Project::find()?, plan, journals, report)?;
    }
    let shown = report::write_judged(
        out,
        report,
        &html::Sources {
            plan,
            journals: &Vec::from_iter(journals),
        },
    )?;
    // A merge needs no project, and may stand in another one.
    if let Some(project) = project.filter(|project| project.stage(Some(&plan.stage)).is_ok()) {
        remember(project, report);
        let name = format!("merge-{}", hash(&(&report.stage, &report.parts)));
        if let Some(log) = report
            .commit
            .as_ref()
            .and_then(|commit| project.failure_log(commit, &plan.stage, &name))
        {
            failures::record(&log, report);
        }
    }
    Ok(shown)
}

/// One stage of a pipeline, with all that was found for it.
struct Given {
    plan: Plan,
    journals: Vec<Journal>,
    gaps: Vec<Gap>,
}

/// Reads all input, so that nothing is replaced before the command is known to be good.
fn read_stages(args: &Args, pipeline: &Pipeline) -> Result<Vec<Given>> {
    let plans = args.plan.with_file_name(".");
    let (journals, mut gaps) = gather::find(&args.folders, &args.out)?;
    let mut by_stage: BTreeMap<String, Vec<Journal>> = BTreeMap::new();
    for journal in journals {
        // A part that is of no stage, or cannot be read, makes the first stage red.
        let known = pipeline
            .stages
            .iter()
            .find(|stage| **stage == journal.begin.stage);
        by_stage
            .entry(
                known
                    .or(pipeline.stages.first())
                    .cloned()
                    .unwrap_or_default(),
            )
            .or_default()
            .push(journal);
    }
    let mut stages = Vec::new();
    for stage in &pipeline.stages {
        let plan = read_plan(&plans.join(stage).join(RunFolder::PLAN))?;
        let mut journals = by_stage.remove(stage).unwrap_or_default();
        // The matrix has no job for an idle part, so its journal is the one written with the plan.
        let is_given = |name: &String| {
            journals
                .iter()
                .any(|one| one.begin.part == *name && one.begin.stage == *stage)
        };
        let parts = plan.layout.parts.iter().enumerate();
        let idle = parts.filter(|(index, part)| !plan.has_work(*index) && !is_given(&part.name));
        let unrun: Vec<_> = idle
            .flat_map(|(_, part)| read_run(&plans.join(stage).join(&part.name)))
            .flatten()
            .collect();
        journals.extend(unrun);
        gather::copies_to_replace(&args.out.join(stage), &verdict::counted(&plan, &journals))?;
        let gaps = gaps
            .extract_if(.., |gap| gap.stage.as_ref() == Some(stage))
            .collect();
        stages.push(Given {
            plan,
            journals,
            gaps,
        });
    }
    for gap in gaps {
        say(&format!("warning: {}", one_line(&gap.fault.message)));
    }
    Ok(stages)
}

fn merge_pipeline(args: &Args) -> Result<u8> {
    let mut pipeline = read_pipeline(&args.plan)?;
    let given = read_stages(args, &pipeline)?;
    let names = pipeline.stages.clone();
    let mut claim = Claim::take(&args.out)?;
    claim.hide_from_git_if_new()?;
    claim.spare(&args.plan);
    claim.clear(&args.out, Contents::Pipeline)?;
    for stage in &names {
        claim.clear(&args.out.join(stage), Contents::Merge)?;
    }
    claim.commit();

    let project = Project::find().ok();
    let mut stages = Vec::new();
    let mut splits: Vec<Split> = Vec::new();
    for (
        index,
        Given {
            plan,
            journals,
            gaps,
        },
    ) in given.into_iter().enumerate()
    {
        let stage = &names[index];
        let mut split = gather_split(plan, journals, gaps, &args.out.join(stage))?;
        split.report.add_faults(
            pipeline
                .commit
                .as_ref()
                .and_then(|commit| other_commits(commit, &split.journals)),
        );
        splits.push(split);

        // The splits of a stage stand side by side in a pipeline.
        if names
            .get(index + 1)
            .is_some_and(|next| base_name(next) == base_name(stage))
        {
            continue;
        }
        let has_all_splits = has_all_splits(&splits);
        conclude_stage(
            project.as_ref(),
            &mut splits,
            has_all_splits,
            Severity::Warning,
        );
        for split in splits.drain(..) {
            let shown = publish(args, project.as_ref(), &split)?;
            Console::stage_ended(&split.report, &split.out);
            pipeline.take_report(&split.report);
            stages.push(shown.within(&pipeline));
        }
    }
    pipeline.conclude();
    report::write_pipeline_page(&args.out, &pipeline, &stages)?;
    report::write_json(&args.out, RunFolder::PIPELINE, &pipeline)?;
    github::publish_pipeline(project_for_github().as_ref(), &pipeline, &args.out);
    super::pipeline::show(&pipeline, &args.out, args.json)
}

/// A stage's name without the number of its split.
fn base_name(stage: &str) -> &str {
    stage
        .rsplit_once('-')
        .filter(|(_, split)| split.parse::<u32>().is_ok())
        .map_or(stage, |(base, _)| base)
}

/// Each plan names the tests of the other splits, and a merge needs no project file to know how many those are.
fn has_all_splits(splits: &[Split]) -> bool {
    let plans = || splits.iter().map(|split| &split.plan);
    let settled = plans()
        .flat_map(|plan| plan.waived.iter().chain(&plan.reused))
        .map(|one| &one.id);
    let here: HashSet<_> = plans()
        .flat_map(|plan| plan.tests.keys())
        .chain(settled)
        .collect();
    plans()
        .flat_map(|plan| &plan.elsewhere)
        .all(|id| here.contains(id))
}
