//! Finds the jobs for which the other jobs of their shared run have left nothing to do.

use std::collections::BTreeMap;

use super::folder::PipelineFolder;
use super::supervised_run::SupervisedRun;
use crate::error::Result;
use crate::results::pipeline::{JobNumber, JobState, Pipeline};

/// Keeps the shared runs that have live jobs, by number, so that each look reads only what is new.
#[derive(Default)]
pub struct NeedlessJobs(BTreeMap<usize, SupervisedRun>);

impl NeedlessJobs {
    /// Leaves out the jobs that have been withdrawn already.
    pub fn find(&mut self, folder: &PipelineFolder, pipeline: &Pipeline) -> Result<Vec<JobNumber>> {
        let mut jobs_by_run: BTreeMap<usize, Vec<JobNumber>> = BTreeMap::new();
        for (index, job) in pipeline.jobs.iter().enumerate() {
            if let Some(run) = job.shared_run
                && job.state != JobState::Ended
                && !job.withdrawn
            {
                jobs_by_run
                    .entry(run)
                    .or_default()
                    .push(JobNumber::new(index));
            }
        }
        self.0.retain(|run, _| jobs_by_run.contains_key(run));

        let mut needless = Vec::new();
        for (run_number, mut jobs) in jobs_by_run {
            if let Some(run) = self.0.get_mut(&run_number) {
                run.refresh()?;
            } else if let Some(run) = SupervisedRun::of_job(folder, pipeline.job(jobs[0]))? {
                self.0.insert(run_number, run);
            }
            let parts = self.0[&run_number].parts_that_need_no_job();
            jobs.retain(|&job| {
                pipeline
                    .job(job)
                    .part
                    .is_some_and(|part| parts.contains(&part))
            });
            needless.extend(jobs);
        }
        Ok(needless)
    }
}
