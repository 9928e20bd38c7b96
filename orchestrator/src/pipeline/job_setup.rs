//! Makes a job ready to submit: writes the plan that it will run, and builds its command line.

use std::ffi::OsString;
use std::path::Path;

use super::executor::JobSpec;
use super::folder::PipelineFolder;
use super::rules::jobs;
use crate::error::{OrMachineFault, Result};
use crate::host::binary;
use crate::project::Project;
use crate::results::pipeline::{ExecutorKind, Job, JobNumber, Pipeline};
use crate::results::run_folder::RunFolder;
use crate::results::{self, report};

/// Creates the job's folder, with a plan of those of its tests that still have no result.
pub fn prepare_job(
    project: &Project,
    folder: &PipelineFolder,
    pipeline: &Pipeline,
    number: JobNumber,
) -> Result<JobSpec> {
    let job = pipeline.job(number);
    let stage = project.stage(Some(&job.stage))?;
    let plan = folder.read_plan(&job.stage)?;
    let journals = folder.read_journals(&job.stage, job.part)?;
    let mut remaining = jobs::remaining_plan(&plan, &journals);
    remaining.assign_requirements(&project.config, &stage)?;

    let out = std::path::absolute(folder.job_folder(&job.stage, number))
        .or_machine_fault(|| "find the pipeline's folder")?;
    results::folder::create(&out)?;
    report::write_json(&out, RunFolder::PLAN, &remaining)?;

    let mut spec = JobSpec {
        number,
        stage,
        gpus: 0,
        estimate_s: 0.0,
        argv: command_line(project, pipeline, job, &out)?,
        log: folder.job_log(&job.stage, number),
    };
    if let Some(part) = job.part {
        spec.gpus = jobs::part_cost(&remaining, part).peak_gpus;
        spec.estimate_s = remaining.partition.parts[part].estimate_s;
    }
    Ok(spec)
}

/// The `ci-run run` command for a job whose folder is `out`.
fn command_line(
    project: &Project,
    pipeline: &Pipeline,
    job: &Job,
    out: &Path,
) -> Result<Vec<OsString>> {
    let program: OsString = match pipeline.settings.executor {
        // The local executor starts our own binary, and uses this only as the process's name.
        ExecutorKind::Local => "ci-run".into(),
        ExecutorKind::Slurm => binary::for_others(out)?.into(),
    };
    let mut argv = vec![program, "run".into(), "--job".into()];
    argv.extend(["-C".into(), project.root.clone().into()]);
    argv.extend(["--plan".into(), RunFolder(out).plan().into()]);
    argv.extend(["--out".into(), out.into()]);
    argv.extend(results::store::arguments_for_jobs(project)?);
    if let Some(part) = job.part {
        argv.push(format!("--part={part}").into());
    }
    if pipeline.stops_for_failure_in(&job.stage) {
        argv.push("--fail-fast".into());
    }
    if let Some(gpus) = &pipeline.settings.simulate_gpus {
        argv.push(format!("--simulate-gpus={gpus}").into());
    }
    Ok(argv)
}
