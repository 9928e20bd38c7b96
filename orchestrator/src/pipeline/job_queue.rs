//! Adds waiting jobs to a pipeline, for the tests that have no result yet.

use super::folder::PipelineFolder;
use super::rules::jobs::{self, JobEnd};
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
    let executor = pipeline.settings.executor;
    let journals = folder.read_journals(stage, None)?;
    let remaining = jobs::remaining_plan(&folder.read_plan(stage)?, &journals);
    for journal in journals {
        let has_had_a_job = journal.jobs().next().is_some();
        if has_had_a_job {
            reopen_journal(journal, &remaining, executor)?;
        }
    }

    let job_parts: Vec<Option<usize>> = match executor {
        // One process for all parts of a stage lets them take over each other's tests.
        ExecutorKind::Local => vec![None],
        ExecutorKind::Slurm => (0..remaining.partition.parts.len()).map(Some).collect(),
    };
    for part in job_parts {
        let has_live_job = pipeline
            .jobs
            .iter()
            .any(|job| job.stage == stage && job.part == part && job.state != JobState::Ended);
        if jobs::has_work(&remaining, part) && !has_live_job {
            let job = Job {
                stage: stage.to_owned(),
                part,
                ..Job::default()
            };
            queue(pipeline, job);
        }
    }
    Ok(())
}

/// Queues a job that takes over from one which ended before its tests did. If no test is left,
/// marks the journals of the ended job as complete instead.
pub fn replace_job(
    pipeline: &mut Pipeline,
    ended_job: &Job,
    end: &JobEnd,
    plan: &Plan,
    journals: Vec<Journal>,
) -> Result<()> {
    let remaining = jobs::remaining_plan(plan, &journals);
    if jobs::has_work(&remaining, ended_job.part) {
        let mut replacement = Job {
            state: JobState::Waiting,
            id: None,
            ..ended_job.clone()
        };
        // An orphaned job was not lost with a machine, so it does not use up a resubmission.
        if *end != JobEnd::Orphaned {
            replacement.losses += 1;
        }
        queue(pipeline, replacement);
        return Ok(());
    }
    for mut journal in journals {
        if journal.is_interrupted() {
            journal.finish(None);
            write_journal(&journal)?;
        }
    }
    Ok(())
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
fn reopen_journal(mut journal: Journal, remaining: &Plan, executor: ExecutorKind) -> Result<()> {
    let job_part = match executor {
        ExecutorKind::Local => None,
        ExecutorKind::Slurm => RunFolder::part_number(&journal.folder),
    };
    let has_work = jobs::has_work(remaining, job_part);
    let was_stopped = journal.is_interrupted() || journal.stop() == Some(Stop::JobEnded);
    if !has_work && !was_stopped {
        return Ok(());
    }
    journal.downgrade_blocking_faults();
    if !has_work {
        journal.finish(None);
    }
    write_journal(&journal)
}
