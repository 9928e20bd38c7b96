//! Makes a job ready to submit: writes the plan that it will run, and builds its command line.

use std::ffi::OsString;
use std::path::Path;

use super::executor::JobSpec;
use super::folder::PipelineFolder;
use super::rules::jobs;
use super::supervised_run::SupervisedRun;
use crate::error::{OrMachineFault, Result};
use crate::host::binary;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::results::pipeline::{ExecutorKind, Job, JobNumber, Pipeline};
use crate::results::run_folder::RunFolder;
use crate::results::{self, report};

/// Creates the job's folder. Unless the job shares a run, that gets a plan of those of its tests that
/// still have no result.
pub fn prepare_job(
    project: &Project,
    folder: &PipelineFolder,
    pipeline: &Pipeline,
    number: JobNumber,
) -> Result<JobSpec> {
    let job = pipeline.job(number);
    let stage = project.stage(Some(&job.stage))?;
    let out = std::path::absolute(folder.job_folder(&job.stage, number))
        .or_machine_fault(|| "find the pipeline's folder")?;
    results::folder::create(&out)?;

    let shared_run = SupervisedRun::of_job(folder, job)?;
    let mut plan = match &shared_run {
        Some(run) => run.plan().clone(),
        None => write_remaining_plan(folder, pipeline, job, &out)?,
    };
    plan.assign_requirements(&project.config, &stage)?;
    let plan_folder = shared_run.as_ref().map_or(&out, |run| &run.path);

    let mut spec = JobSpec {
        number,
        gpus: 0,
        estimate_s: 0.0,
        // Of several nodes, any may have been at fault.
        avoided_nodes: if stage.nodes() == 1 {
            job.avoided_nodes.clone()
        } else {
            Vec::new()
        },
        stage,
        argv: command_line(project, pipeline, job, plan_folder, &out)?,
        log: folder.job_log(&job.stage, number),
    };
    if let Some(part) = job.part {
        spec.gpus = jobs::part_cost(&plan, part).peak_gpus;
        spec.estimate_s = plan.partition.parts[part].estimate_s;
        if let Some(run) = &shared_run {
            // A replacement also gets the tests that the lost job had taken over.
            for id in run.unclaimed_tests(part) {
                spec.gpus = spec.gpus.max(plan.requirement(id).resources.gpus);
            }
            spec.argv
                .extend(["--job-store".into(), run.path.clone().into()]);
            spec.argv.push(format!("--job-gpus={}", spec.gpus).into());
        }
    }
    Ok(spec)
}

fn write_remaining_plan(
    folder: &PipelineFolder,
    pipeline: &Pipeline,
    job: &Job,
    out: &Path,
) -> Result<Plan> {
    let journals = folder.read_journals(
        &job.stage,
        pipeline.part_with_results_of(&job.stage, job.part),
    )?;
    let remaining = jobs::remaining_plan(&folder.read_plan(&job.stage)?, &journals);
    report::write_json(out, RunFolder::PLAN, &remaining)?;
    Ok(remaining)
}

/// The `ci-run run` command for a job whose folder is `out`.
fn command_line(
    project: &Project,
    pipeline: &Pipeline,
    job: &Job,
    plan_folder: &Path,
    out: &Path,
) -> Result<Vec<OsString>> {
    let program: OsString = match pipeline.settings.executor {
        // The local executor starts our own binary, and uses this only as the process's name.
        ExecutorKind::Local => "ci-run".into(),
        ExecutorKind::Slurm => binary::for_others(out)?.into(),
    };
    let mut argv = vec![program, "run".into(), "--job".into()];
    argv.extend(["-C".into(), project.root.clone().into()]);
    argv.extend(["--plan".into(), RunFolder(plan_folder).plan().into()]);
    argv.extend(["--out".into(), out.into()]);
    argv.extend(results::store::arguments_for_jobs(project)?);
    if let Some(part) = job.part {
        argv.push(format!("--part={part}").into());
    }
    if pipeline.stops_for_failure_in(&job.stage) {
        argv.push("--fail-fast".into());
    }
    if pipeline.settings.no_steal {
        argv.push("--no-steal".into());
    }
    if let Some(gpus) = &pipeline.settings.simulate_gpus {
        argv.push(format!("--simulate-gpus={gpus}").into());
    }
    Ok(argv)
}
