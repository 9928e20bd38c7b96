//! The pipeline's side of a shared run, in which the Slurm jobs of one stage take over each other's
//! tests. `results::shared` has the protocol.
//!
//! The run's store is a folder inside the stage's, and holds only the claims. Results reach the
//! stage's journals as those of any job do, and those journals decide what is left to run. The
//! folder can therefore go when its last job has ended, and `--resume` starts a new one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::folder::PipelineFolder;
use super::rules::sharing;
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::store::open_folder;
use crate::plan::format::Plan;
use crate::results::folder::files::pipeline::write_journal;
use crate::results::folder::files::plan::read_plan;
use crate::results::journal::Journal;
use crate::results::journal::record::Record;
use crate::results::pipeline::{Job, Pipeline};
use crate::results::run_folder::RunFolder;
use crate::results::shared::published::PublishedPlan;
use crate::results::shared::reader::Reader;
use crate::results::shared::rules::status::Status;
use crate::results::shared::rules::units::Units;
use crate::results::{self, report};

/// A shared run, as it was last read.
pub struct SupervisedRun {
    /// An absolute path.
    pub path: PathBuf,
    /// What the stage had left to do when the run began. Every job is given this plan.
    pub given: Plan,
    /// `None` until the first job has collected.
    published: Option<Published>,
    reader: Reader,
}

/// The given plan, as the first job has amended it. The login node cannot do that, since it may
/// collect other tests than a node with GPUs.
struct Published {
    plan: Plan,
    units: Units,
}

/// Removes the folder of the job's shared run, if no live job needs it.
pub fn remove_if_over(folder: &PipelineFolder, pipeline: &Pipeline, job: &Job) {
    let mut live_jobs = pipeline.live_jobs_of(&job.stage);
    if let Some(number) = job.shared_run
        && live_jobs.all(|live| live.shared_run != job.shared_run)
    {
        let path = folder.shared_run_folder(&job.stage, number);
        std::fs::remove_dir_all(path).or_log("remove a shared run's folder");
    }
}

impl SupervisedRun {
    pub fn create(path: &Path, plan: &Plan) -> Result<()> {
        results::folder::create(path)?;
        report::write_json(path, RunFolder::PLAN, plan)
    }

    /// Returns `None` for a job that shares no run.
    pub fn of_job(folder: &PipelineFolder, job: &Job) -> Result<Option<Self>> {
        let Some(number) = job.shared_run else {
            return Ok(None);
        };
        let path = std::path::absolute(folder.shared_run_folder(&job.stage, number))
            .or_machine_fault(|| "find the pipeline's folder")?;
        let mut run = Self {
            given: read_plan(&RunFolder(&path).plan())?,
            published: None,
            reader: Reader::new(open_folder(&path)?),
            path,
        };
        run.refresh()?;
        Ok(Some(run))
    }

    pub fn refresh(&mut self) -> Result<()> {
        self.reader.refresh()?;
        // The plan is read second, so that there is one whenever the view has a claim.
        if self.published.is_none()
            && let Some(published) = PublishedPlan::read(&self.reader.store)?
        {
            self.published = Some(Published {
                units: published.units()?,
                plan: published.plan,
            });
        }
        Ok(())
    }

    /// The plan that the jobs run, as far as that is known.
    pub fn plan(&self) -> &Plan {
        match &self.published {
            Some(published) => &published.plan,
            None => &self.given,
        }
    }

    fn all_unclaimed_tests(&self) -> Option<BTreeMap<usize, Vec<&str>>> {
        let units = &self.published.as_ref()?.units;
        Some(sharing::unclaimed_tests(&self.reader.view, units))
    }

    /// The tests that wait in the part's queue, including those that it has taken over.
    pub fn unclaimed_tests(&self, part: usize) -> Vec<&str> {
        let Some(mut by_part) = self.all_unclaimed_tests() else {
            let planned = &self.given.partition.parts[part].tests;
            return planned.iter().map(String::as_str).collect();
        };
        by_part.remove(&part).unwrap_or_default()
    }

    /// The parts whose jobs have not run a test, and would find none.
    pub fn parts_that_need_no_job(&self) -> Vec<usize> {
        let is_all_claimed = self
            .all_unclaimed_tests()
            .is_some_and(|tests| tests.is_empty());
        if !is_all_claimed {
            return Vec::new();
        }
        let parts = 0..self.given.partition.parts.len();
        parts
            .filter(|&part| sharing::may_withdraw(&self.reader.view, part))
            .collect()
    }

    /// The last status of the part's current job, or `None` if that has not joined.
    pub fn status_of(&self, part: usize) -> Option<&Status> {
        let jobs = self.reader.view.open_jobs();
        let (_, job) = jobs.filter(|(id, _)| id.part == part).last()?;
        Some(&job.status)
    }

    /// Records in each part's journal how the published plan differs from the given one, unless that
    /// has been done. Call it before a job's results are added.
    pub fn record_amendments(&self, folder: &PipelineFolder, stage: &str) -> Result<()> {
        let Some(published) = &self.published else {
            return Ok(());
        };
        for mut journal in folder.read_journals(stage, None)? {
            let Some(part) = journal.part_index(&self.given) else {
                continue;
            };
            let amendment = sharing::amendment_between(&self.given, &published.plan, part);
            if !journal.amendments().any(|known| *known == amendment) {
                journal.add(Record::Amended(Box::new(amendment)));
                journal.finish(journal.stop());
                write_journal(&journal)?;
            }
        }
        Ok(())
    }

    /// Fences the part's job, which has ended, and frees what it has not finished. `journals` are
    /// those of the whole stage, and must have the job's results.
    pub fn close_job(&mut self, part: usize, plan: &Plan, journals: &[Journal]) -> Result<()> {
        // A job whose node is only unreachable may have claimed and run more since the last look.
        self.refresh()?;
        let no_units = Units::default();
        let units = self
            .published
            .as_ref()
            .map_or(&no_units, |published| &published.units);
        let mut jobs: Vec<_> = self.reader.view.open_jobs().map(|(id, _)| id).collect();
        jobs.retain(|id| id.part == part);
        for job in jobs {
            let status = sharing::final_status(&self.reader.view, units, job, plan, journals);
            self.reader.publish_final_status(job, status)?;
        }
        Ok(())
    }
}
