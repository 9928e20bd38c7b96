//! Makes one result of a pipeline whose jobs a CI system ran, after `pipeline --emit`.
//!
//! Each split is merged as in `run::merge`. The splits of one stage are then judged together.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::console::StagePrinter;
use crate::error::Result;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::results::folder::files::pipeline::read_pipeline;
use crate::results::folder::files::plan::read_plan;
use crate::results::folder::{Claim, Contents, merge_parts};
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::file::read_run;
use crate::results::pipeline::Pipeline;
use crate::results::report;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::unplanned_commit_fault;
use crate::run::merge::{GatheredParts, MergeRequest, store_results};
use crate::run::runner_sessions::{SplitResults, judge_stage_sessions};

/// A pipeline whose reports have been written.
pub struct MergedPipeline {
    pub pipeline: Pipeline,
    /// Keeps other commands out of the folder while the caller reads it for the summary.
    pub folder: Claim,
}

pub fn merge_pipeline(request: &MergeRequest) -> Result<MergedPipeline> {
    request.check()?;
    let mut pipeline = read_pipeline(&request.plan_file)?;
    let names = pipeline.stages.clone();
    let mut gathered = gather_splits(request, &pipeline)?.into_iter();
    let claim = claim_folder(request, &names)?;
    let project = Project::find().ok();
    let project = project.as_ref();

    let mut sections = Vec::new();
    let mut printer = StagePrinter::new(false);
    // A pipeline lists the splits of a stage next to each other.
    for names_of_stage in names.chunk_by(|a, b| base_name(a) == base_name(b)) {
        let mut splits = Vec::new();
        for name in names_of_stage {
            let parts = gathered.next().expect("each name has its parts");
            splits.push(merge_split(parts, &pipeline, &request.out.join(name))?);
        }
        let has_all_splits = has_all_splits(&splits);
        judge_stage_sessions(project, &mut splits, has_all_splits, Severity::Warning);
        for mut split in splits {
            let section = store_results(request, project, &mut split)?;
            printer.print(&split.report, &split.out);
            pipeline.record_stage_result(&split.report);
            sections.push(section.shrink_for_pipeline(&pipeline));
        }
    }

    pipeline.conclude();
    report::write_pipeline_page(&request.out, &pipeline, &sections)?;
    report::write_json(&request.out, RunFolder::PIPELINE, &pipeline)?;
    Ok(MergedPipeline {
        pipeline,
        folder: claim,
    })
}

/// Returns the parts of each of the pipeline's splits, in their order.
///
/// All input is read here, so that nothing is replaced before the command is known to be valid.
fn gather_splits(request: &MergeRequest, pipeline: &Pipeline) -> Result<Vec<GatheredParts>> {
    // A pipeline that needs no stage has had no job, so it has no results to look for.
    if pipeline.stages.is_empty() {
        return Ok(Vec::new());
    }
    let emitted_folder = request.plan_file.with_file_name(".");
    let (journals, mut gaps) = merge_parts::find_journals(&request.folders, &request.out)?;
    let mut journals_by_split = group_by_split(journals, pipeline);

    let mut gathered = Vec::new();
    for name in &pipeline.stages {
        let plan_folder = emitted_folder.join(name);
        let plan = read_plan(&plan_folder.join(RunFolder::PLAN))?;
        let mut journals = journals_by_split.remove(name).unwrap_or_default();
        journals.extend(journals_of_idle_parts(name, &plan, &plan_folder, &journals));
        let gaps_of_split = gaps.extract_if(.., |gap| gap.stage.as_ref() == Some(name));
        let parts = GatheredParts {
            plan,
            journals,
            gaps: gaps_of_split.collect(),
        };
        parts.check_destination(&request.out.join(name))?;
        gathered.push(parts);
    }
    // The remaining gaps belong to no split, so no report can hold them.
    for gap in gaps {
        eprint_line(&format!("warning: {}", one_line(&gap.fault.message)));
    }
    Ok(gathered)
}

/// A part that belongs to none of the splits, or that cannot be read, is given to the first split
/// that must pass, and makes that red.
fn group_by_split(journals: Vec<Journal>, pipeline: &Pipeline) -> BTreeMap<String, Vec<Journal>> {
    let names = &pipeline.stages;
    let first_that_must_pass = names.iter().find(|name| !pipeline.allows_failure_of(name));
    let split_for_strays = first_that_must_pass.or(names.first());
    let mut by_split = BTreeMap::<_, Vec<_>>::new();
    for journal in journals {
        let name = if names.contains(&journal.begin.stage) {
            journal.begin.stage.clone()
        } else {
            split_for_strays.cloned().unwrap_or_default()
        };
        by_split.entry(name).or_default().push(journal);
    }
    by_split
}

/// The CI system gets no job for a part without work. Unless such a part was run anyway, its
/// journal is the one that was written beside the plan.
fn journals_of_idle_parts(
    split_name: &str,
    plan: &Plan,
    plan_folder: &Path,
    found: &[Journal],
) -> Vec<Journal> {
    let mut journals = Vec::new();
    for (index, part) in plan.partition.parts.iter().enumerate() {
        let is_of_this_part = |journal: &Journal| {
            journal.begin.part == part.name && journal.begin.stage == split_name
        };
        if !plan.has_work(index) && !found.iter().any(is_of_this_part) {
            journals.extend(read_run(&plan_folder.join(&part.name)).unwrap_or_default());
        }
    }
    journals
}

/// Takes the output folder, and removes the earlier results that this merge replaces.
fn claim_folder(request: &MergeRequest, names: &[String]) -> Result<Claim> {
    let mut claim = Claim::take(&request.out)?;
    claim.hide_from_git_if_new()?;
    claim.keep_input(&request.plan_file);
    claim.set_aside_results(&request.out, Contents::Pipeline)?;
    for name in names {
        claim.set_aside_results(&request.out.join(name), Contents::Merge)?;
    }
    claim.commit();
    Ok(claim)
}

fn merge_split(parts: GatheredParts, pipeline: &Pipeline, out: &Path) -> Result<SplitResults> {
    let mut split = parts.copy_and_judge(out)?;
    let commit = pipeline.commit.as_ref();
    let wrong_commit = commit.and_then(|commit| unplanned_commit_fault(commit, &split.journals));
    split.report.add_faults(wrong_commit);
    Ok(split)
}

/// A stage's name without the number of its split.
fn base_name(name: &str) -> &str {
    match name.rsplit_once('-') {
        Some((base, number)) if number.parse::<u32>().is_ok() => base,
        _ => name,
    }
}

/// Each plan names the tests of the stage's other splits, so this needs no project file.
fn has_all_splits(splits: &[SplitResults]) -> bool {
    let mut tests_here = HashSet::new();
    for split in splits {
        let plan = &split.plan;
        tests_here.extend(plan.tests.keys());
        tests_here.extend(plan.waived_or_reused().map(|test| &test.id));
    }
    let mut tests_elsewhere = splits.iter().flat_map(|split| &split.plan.in_other_splits);
    tests_elsewhere.all(|id| tests_here.contains(id))
}
