//! Pipelines in a shared run: `pipeline --emit --run-id` begins one, and `merge --run-id` judges it.

use super::planning::counts_and_estimates;
use crate::error::Error;
use crate::host::streams::eprint_line;
use crate::plan::agreement::tests_in_no_split;
use crate::results::folder::files::pipeline::is_safe_folder_name;
use crate::results::folder::files::report::read_report;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::run::merge::SharedOrigin;
use std::collections::BTreeMap;
use std::path::Path;

use super::merge::{MergedPipeline, merge_pipeline};
use crate::error::Result;
use crate::host::store::Store;
use crate::project::Project;
use crate::project::disk::git;
use crate::results::folder::files::plan::read_plan;
use crate::results::pipeline::{Pipeline, PipelineStage, VERSION};
use crate::results::report;
use crate::results::run_folder::RunFolder;
use crate::results::shared::roster::Code;
use crate::results::shared::rules::stages::StageEntry;
use crate::results::store::ProjectStore;
use crate::run::Finished;
use crate::run::merge::{MergeRequest, merge_stage};
use crate::run::shared::observer::SharedRun;
use crate::run::shared::run_id::{RunId, require_store};
use crate::run::shared::stage::{Patience, temporary_folder};

/// A shared run whose reports have been written.
pub enum MergedRun {
    Stage(Box<Finished>),
    Pipeline(Box<MergedPipeline>),
}

/// Returns the objects of the run that a pipeline begins. Fails if that run has other code.
pub(super) fn begin(project: &Project, run_id: &RunId) -> Result<Store> {
    let store = require_store(ProjectStore::open(Some(project))?)?;
    store.check_fit_for_claims()?;
    let run = run_id.objects(&store);
    Code::of(git::checkout(&project.root).as_ref()).register(&run)?;
    Ok(run)
}

/// Downloads the run, and merges it as if it had come through artifacts. The plan and the folders
/// of `request` are not used.
pub fn merge_shared_run(
    mut request: MergeRequest,
    run_id: &RunId,
    stage_names: &[String],
    patience: Patience,
) -> Result<MergedRun> {
    request.check()?;
    let project = Project::find().ok();
    let mut run = SharedRun::open(project.as_ref(), run_id, stage_names)?;
    run.wait(patience)?;
    let stages = run.stages_to_judge();
    if stage_names.is_empty() && run.whole_pipeline().is_none() {
        warn_of_other_stages(project.as_ref(), &stages);
    }
    let download = temporary_folder()?;
    let folder = download.path();
    for stage in &stages {
        if !is_safe_folder_name(&stage.name) {
            return Err(Error::input(format!("{:?} is no stage's name", stage.name)));
        }
        run.download(&stage.name, &folder.join(&stage.name))?;
    }
    request.shared_run = Some(SharedOrigin {
        address: run.address.clone(),
        faults: faults_of_run(&run, &stages, folder)?,
    });
    request.folders = vec![folder.to_owned()];

    let pipeline = match (run.whole_pipeline(), &stages[..]) {
        (Some(emitted), _) => emitted.pipeline.clone(),
        (None, [stage]) => {
            request.plan_file = RunFolder(&folder.join(&stage.name)).plan();
            let merged = merge_stage(&request)?;
            run.note_verdict(&merged.report)?;
            return Ok(MergedRun::Stage(Box::new(merged)));
        }
        (None, _) => pipeline_of_stages(&run, &stages, folder)?,
    };
    report::write_json(folder, RunFolder::PIPELINE, &pipeline)?;
    request.plan_file = RunFolder(folder).pipeline();
    let merged = merge_pipeline(&request)?;
    for stage in &stages {
        run.note_verdict(&read_report(&request.out.join(&stage.name))?)?;
    }
    Ok(MergedRun::Pipeline(Box::new(merged)))
}

/// The faults that no single job could see, each with its stage. `folder` holds the downloads.
fn faults_of_run(
    run: &SharedRun,
    stages: &[StageEntry],
    folder: &Path,
) -> Result<Vec<(String, Fault)>> {
    let mut faults = Vec::new();
    for stage in stages {
        if let Some(fault) = run.conflict_in(&stage.name)? {
            faults.push((stage.name.clone(), fault));
        }
    }
    let is_judged = |name: &String| stages.iter().any(|stage| stage.name == *name);
    for names in run.groups_of_splits() {
        if names.iter().all(is_judged)
            && let Some(fault) = check_splits_agree(&names, folder)?
        {
            faults.push((names[0].clone(), fault));
        }
    }
    Ok(faults)
}

/// Each split is planned on a machine of its own, and those may divide the stage differently.
fn check_splits_agree(names: &[String], folder: &Path) -> Result<Option<Fault>> {
    let mut plans = Vec::new();
    for name in names {
        plans.push(read_plan(&RunFolder(&folder.join(name)).plan())?);
    }
    // A narrowed split leaves tests out on purpose, and one with no plan is red already.
    if plans
        .iter()
        .any(|plan| plan.partial || plan.selection_id.is_empty())
    {
        return Ok(None);
    }
    let lost = tests_in_no_split(&plans.iter().collect::<Vec<_>>());
    let Some(example) = lost.first() else {
        return Ok(None);
    };
    let message = format!(
        "the machines divided the stage differently, so no split has run {example}: \
         give them the same packages and paths, or use `parts` in place of `splits`"
    );
    Ok(Some(Fault::error(FaultCode::PlanMismatch, message)))
}

/// The pipeline that would have planned these stages. `folder` holds their downloads.
fn pipeline_of_stages(run: &SharedRun, stages: &[StageEntry], folder: &Path) -> Result<Pipeline> {
    let mut pipeline = Pipeline {
        version: VERSION,
        id: run.address.run_id.clone(),
        commit: run.code()?.commit,
        ..Pipeline::default()
    };
    for stage in stages {
        let plan = read_plan(&RunFolder(&folder.join(&stage.name)).plan())?;
        let details = PipelineStage {
            why: "it is a stage of the shared run".to_owned(),
            gpu: stage.gpu.clone(),
            allow_failure: stage.allow_failure,
            // A stored plan does not say how many GPUs its tests need.
            ..counts_and_estimates(&plan, &BTreeMap::new())
        };
        pipeline.stages.push(stage.name.clone());
        pipeline.details.insert(stage.name.clone(), details);
    }
    Ok(pipeline)
}

/// Nothing in the store tells of a stage whose jobs are all still queued.
fn warn_of_other_stages(project: Option<&Project>, judged: &[StageEntry]) {
    let is_judged = |base: &String| judged.iter().any(|entry| entry.base == *base);
    if project.is_some_and(|project| !project.config.stages.keys().all(is_judged)) {
        eprint_line(
            "note: this verdict covers only the stages that jobs have joined; \
             name all that must pass with --stage",
        );
    }
}
