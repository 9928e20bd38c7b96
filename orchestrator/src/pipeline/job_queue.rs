//! Adds waiting jobs to a pipeline, for the tests that have no result yet.

use super::folder::PipelineFolder;
use super::rules::jobs::{self, JobEnd};
use super::supervised_run::SupervisedRun;
use crate::error::Result;
use crate::plan::format::Plan;
use crate::results::folder::files::pipeline::write_journal;
use crate::results::journal::Journal;
use crate::results::journal::record::Stop;
use crate::results::pipeline::{ExecutorKind, Job, JobState, Pipeline};
use crate::results::run_folder::RunFolder;

/// Queues jobs for what the stage has left to run, which in a new pipeline is all of it.
pub fn queue_remaining_work(
    folder: &PipelineFolder,
    pipeline: &mut Pipeline,
    stage: &str,
) -> Result<()> {
    let mut journals = folder.read_journals(stage, None)?;
    for journal in &mut journals {
        if was_stopped(journal) {
            journal.discard_cut_session();
        }
    }
    let remaining = jobs::remaining_plan(&folder.read_plan(stage)?, &journals);
    for journal in journals {
        let has_had_a_job = journal.jobs().next().is_some();
        if has_had_a_job {
            reopen_journal(journal, &remaining, pipeline)?;
        }
    }
    queue_jobs(folder, pipeline, stage, &remaining)
}

/// Queues a job for each part of `remaining` that has work and no live job.
pub fn queue_jobs(
    folder: &PipelineFolder,
    pipeline: &mut Pipeline,
    stage: &str,
    remaining: &Plan,
) -> Result<()> {
    let all_parts = 0..remaining.partition.parts.len();
    let mut parts: Vec<Option<usize>> = match pipeline.settings.executor {
        // One process for all parts of a stage lets them take over each other's tests.
        ExecutorKind::Local => vec![None],
        ExecutorKind::Slurm => all_parts.map(Some).collect(),
    };
    let live_jobs: Vec<Job> = pipeline.live_jobs_of(stage).cloned().collect();
    parts.retain(|&part| live_jobs.iter().all(|job| job.part != part));

    let mut shared_run = None;
    if let Some(live_job) = live_jobs.first()
        && let Some(run) = SupervisedRun::of_job(folder, live_job)?
    {
        // The journals do not show what the live jobs have taken over.
        parts.retain(|part| part.is_some_and(|part| !run.unclaimed_tests(part).is_empty()));
        shared_run = live_job.shared_run;
    } else {
        parts.retain(|&part| jobs::has_work(remaining, part));
        if parts.len() > 1 && live_jobs.is_empty() && !pipeline.settings.no_steal {
            let number = pipeline.jobs.len();
            SupervisedRun::create(&folder.shared_run_folder(stage, number), remaining)?;
            shared_run = Some(number);
        }
    }

    for part in parts {
        let job = Job {
            stage: stage.to_owned(),
            part,
            shared_run,
            ..Job::default()
        };
        queue(pipeline, job);
    }
    Ok(())
}

/// Queues a job that takes over from one which ended before its tests did.
pub fn replace_job(pipeline: &mut Pipeline, ended_job: &Job, end: &JobEnd) {
    let mut replacement = Job {
        state: JobState::Waiting,
        id: None,
        withdrawn: false,
        ..ended_job.clone()
    };
    // Only a job that was lost with a machine uses up a resubmission.
    if !matches!(end, JobEnd::Orphaned | JobEnd::Withdrawn) {
        replacement.losses += 1;
    }
    queue(pipeline, replacement);
}

fn queue(pipeline: &mut Pipeline, job: Job) {
    let number = pipeline.jobs.len();
    tracing::debug!(
        losses = job.losses,
        "job {number} ({}) is waiting",
        job.label()
    );
    pipeline.jobs.push(job);
}

/// Prepares a part's journal for `--resume`. Whatever stopped the part's last job must not decide
/// the verdict of the resumed pipeline.
fn reopen_journal(mut journal: Journal, remaining: &Plan, pipeline: &Pipeline) -> Result<()> {
    let is_on_slurm = pipeline.settings.executor == ExecutorKind::Slurm;
    let job_part = if is_on_slurm {
        pipeline.part_with_results_of(&remaining.stage, RunFolder::part_number(&journal.folder))
    } else {
        None
    };
    let has_work = jobs::has_work(remaining, job_part);
    if !has_work && !was_stopped(&journal) {
        return Ok(());
    }
    journal.downgrade_blocking_faults();
    // On Slurm another part's job may do the work, so that no job replaces this part's last line.
    if !has_work || is_on_slurm {
        journal.finish(None);
    }
    write_journal(&journal)
}

fn was_stopped(journal: &Journal) -> bool {
    journal.is_interrupted() || journal.stop() == Some(Stop::JobEnded)
}
