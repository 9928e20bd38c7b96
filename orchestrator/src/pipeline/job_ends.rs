//! What follows the end of a job: its results go to its stage, and other jobs get what it has left.

use std::path::Path;

use super::folder::PipelineFolder;
use super::job_queue;
use super::job_results::{self, Completion};
use super::rules::jobs::{self, JobEnd};
use super::rules::sharing;
use super::supervised_run::SupervisedRun;
use crate::error::Result;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::results::folder::files::pipeline::write_journal;
use crate::results::journal::record::Stop;
use crate::results::pipeline::{Job, JobNumber, JobState, Pipeline};
use crate::results::verdict::{Scope, Verdict, judge};

/// Takes in the jobs of a pipeline as they end. Each step can be repeated after a crash.
pub struct JobEnds<'e> {
    pub project_root: &'e Path,
    pub folder: &'e PipelineFolder,
    pub pipeline: &'e mut Pipeline,
    pub max_resubmits: u32,
}

/// What is known of a stage before all its jobs have ended.
#[derive(PartialEq)]
pub enum StageSoFar {
    Failed,
    Undecided,
}

impl JobEnds<'_> {
    pub fn take_in(&mut self, number: JobNumber, end: JobEnd) -> Result<StageSoFar> {
        let job = self.pipeline.job(number).clone();
        let has_failed = match (SupervisedRun::of_job(self.folder, &job)?, job.part) {
            (Some(run), Some(part)) => self.take_in_shared(number, end, run, part)?,
            _ => self.take_in_single(number, &end)?,
        };
        if has_failed {
            return Ok(StageSoFar::Failed);
        }
        Ok(StageSoFar::Undecided)
    }

    /// For a job that has its tests to itself. Returns whether its part has failed.
    fn take_in_single(&mut self, number: JobNumber, end: &JobEnd) -> Result<bool> {
        let job = self.pipeline.job(number).clone();
        let needs_replacement = self.move_results(number, end, None)?;
        let plan = self.folder.read_plan(&job.stage)?;
        let only_part = self.pipeline.part_with_results_of(&job.stage, job.part);
        let journals = self.folder.read_journals(&job.stage, only_part)?;
        if !needs_replacement {
            // With no such part, the job is its stage's last, and the stage is judged next.
            let verdict = only_part.map(|part| judge(&plan, &journals, Scope::Part(part)).verdict);
            return Ok(verdict == Some(Verdict::Failed));
        }
        if jobs::has_work(&jobs::remaining_plan(&plan, &journals), job.part) {
            job_queue::replace_job(self.pipeline, &job, end);
        } else {
            self.mark_complete(&job)?;
        }
        Ok(false)
    }

    /// For a job of a shared run. Returns whether its stage has failed.
    fn take_in_shared(
        &mut self,
        number: JobNumber,
        end: JobEnd,
        mut run: SupervisedRun,
        part: usize,
    ) -> Result<bool> {
        let mut job = self.pipeline.job(number).clone();
        let journal = job_results::journal_of(self.folder, number, &job)?.unwrap_or_default();
        let end = sharing::corrected_end(&job, &journal, end);
        // The amendments mark the plan as checked, so they must come with the faults of that check.
        if !journal.lines.is_empty() {
            run.record_amendments(self.folder, &job.stage)?;
        }
        let needs_replacement = self.move_results(number, &end, Some(&run))?;
        if end == JobEnd::Withdrawn {
            job.avoided_nodes.clear();
        } else if end == JobEnd::Exited
            && let Some(status) = run.status_of(part)
        {
            // Slurm has seen nothing wrong with the node, and would give it to the next job.
            job.avoided_nodes.push(status.host.clone());
        }

        let plan = self.folder.read_plan(&job.stage)?;
        let journals = self.folder.read_journals(&job.stage, None)?;
        run.close_job(part, &plan, &journals)?;
        if needs_replacement && run.unclaimed_tests(part).is_empty() {
            self.mark_complete(&job)?;
        } else if needs_replacement {
            job_queue::replace_job(self.pipeline, &job, &end);
        }

        let has_failed_fast = journals
            .iter()
            .any(|journal| journal.stop() == Some(Stop::FailFast));
        let has_failed = has_failed_fast || sharing::has_final_failure(&plan, &journals);
        let stops_now = has_failed && self.pipeline.stops_for_failure_in(&job.stage);
        let is_last_job = self.pipeline.live_jobs_of(&job.stage).next().is_none();
        if is_last_job && !stops_now && self.pipeline.stopped.is_none() {
            self.end_shared_run(&job, &run)?;
        }
        Ok(has_failed)
    }

    /// Marks the job as ended. Returns whether another job is to get what it has left.
    fn move_results(
        &mut self,
        number: JobNumber,
        end: &JobEnd,
        run: Option<&SupervisedRun>,
    ) -> Result<bool> {
        let job = self.pipeline.job(number).clone();
        tracing::debug!(?end, from = ?job.state, "job {number} has ended");
        self.pipeline.job_mut(number).state = JobState::Ended;
        if *end == JobEnd::Withdrawn
            && job_results::discard_unless_it_ran_a_test(self.folder, number, &job)?
        {
            return Ok(true);
        }

        let may_resubmit = job.losses < self.max_resubmits && job.state == JobState::Submitted;
        let mut interruption = jobs::interruption(end, self.pipeline, may_resubmit);
        let status = run.and_then(|run| run.status_of(job.part?));
        interruption.gave_back = status.is_some_and(|status| status.gave_back);
        let completion = job_results::move_into_stage(
            self.folder,
            self.project_root,
            number,
            &job,
            &interruption,
        )?;
        tracing::debug!(?completion, "took in the results of job {number}");

        let needs_replacement =
            completion == Completion::Interrupted && interruption.another_job_takes_over;
        if needs_replacement && let Some(fault) = &interruption.fault {
            eprint_line(&format!("{}: {}", job.label(), one_line(&fault.message)));
        }
        Ok(needs_replacement)
    }

    /// Finishes the journals of an interrupted job that has left nothing for a replacement.
    fn mark_complete(&self, job: &Job) -> Result<()> {
        for mut journal in self.folder.read_journals(&job.stage, job.part)? {
            if journal.is_interrupted() {
                journal.finish(None);
                write_journal(&journal)?;
            }
        }
        Ok(())
    }

    fn end_shared_run(&mut self, last_job: &Job, run: &SupervisedRun) -> Result<()> {
        let stage = &last_job.stage;
        let journals = self.folder.read_journals(stage, None)?;
        let remaining = jobs::remaining_plan(&self.folder.read_plan(stage)?, &journals);
        if sharing::needs_further_jobs(run.plan(), &remaining, &journals) {
            return job_queue::queue_jobs(self.folder, self.pipeline, stage, &remaining);
        }
        if !remaining.tests.is_empty() {
            return Ok(());
        }
        // Other jobs have done the work of any part that had no resubmission left.
        for mut journal in journals {
            if journal.stop() == Some(Stop::MachineFault) {
                journal.downgrade_machine_faults();
                journal.finish(None);
                write_journal(&journal)?;
            }
        }
        Ok(())
    }
}
