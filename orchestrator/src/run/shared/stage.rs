//! Fetches a stage of a shared run from the store, for a merge or a repro.

use crate::error::OrMachineFault;
use crate::host::scratch::{Scratch, temporary_root};
use crate::plan::format::Plan;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::host::signals;
use crate::host::store::Store;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::shared::download_stage;
use crate::results::shared::published::PublishedPlan;
use crate::results::shared::reader::Reader;
use crate::results::shared::rules::units::Units;
use crate::results::shared::stage_store;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// How long to wait for a run's jobs.
#[derive(Clone, Copy)]
pub struct Patience {
    since: Instant,
    limit: Duration,
}

impl Patience {
    /// A limit of zero takes the run as it is.
    pub fn new(limit: Duration) -> Self {
        Self {
            since: Instant::now(),
            limit,
        }
    }

    pub fn none() -> Self {
        Self::new(Duration::ZERO)
    }

    /// Sleeps until the next look at the store. Returns false if there is no time left for one.
    pub fn pause(self) -> Result<bool> {
        let waited = self.since.elapsed();
        let time_left = self.limit.saturating_sub(waited);
        let pause = (waited / 20)
            .clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)
            .min(time_left);
        signals::unless_cancelled(move || {
            std::thread::sleep(pause);
            Ok(())
        })?;
        Ok(!time_left.is_zero())
    }
}

pub fn temporary_folder() -> Result<Scratch> {
    Scratch::new(&temporary_root()).or_machine_fault(|| "make a temporary folder")
}

/// One stage of a shared run, as someone who is no job sees it.
pub struct SharedStage {
    pub reader: Reader,
    /// How often the stage had been begun anew.
    pub fresh_starts: u32,
    plan: Option<(PublishedPlan, Units)>,
}

impl SharedStage {
    pub fn new(run: &Store, name: &str, fresh_starts: u32) -> Self {
        Self {
            reader: Reader::new(stage_store(run, name, fresh_starts)),
            fresh_starts,
            plan: None,
        }
    }

    /// Reads the store, and returns whether a verdict can be given.
    pub fn refresh(&mut self) -> Result<bool> {
        self.reader.refresh_as_observer()?;
        if self.plan.is_none()
            && let Some(published) = PublishedPlan::read(&self.reader.store)?
        {
            let units = published.units()?;
            self.plan = Some((published, units));
        }
        Ok(self.reader.view.is_decided(self.units()))
    }

    /// `None` until a plan has been published.
    pub fn units(&self) -> Option<&Units> {
        self.plan.as_ref().map(|(_, units)| units)
    }

    /// Whether the jobs that failed in an earlier attempt have yet to be run again.
    pub fn awaits_rerun(&self, attempt: u32) -> bool {
        let view = &self.reader.view;
        let plan = self.plan.as_ref().map(|(published, _)| &published.plan);
        let is_old = view.jobs.values().all(|job| job.status.attempt < attempt);
        view.awaits_rerun(self.units(), attempt)
            || (is_old && plan.is_some_and(Plan::has_import_errors))
    }

    /// Whether all jobs have ended, and one that was run again would find nothing to do.
    pub fn has_nothing_to_rerun(&self) -> bool {
        let view = &self.reader.view;
        let is_green = |units| view.is_complete(units) && view.red_jobs(units).is_empty();
        view.open_jobs().next().is_none() && self.units().is_some_and(is_green)
    }

    /// Writes the plan and the parts into an empty folder, as of the last refresh. If no job has got
    /// as far as a plan, it writes nothing, and returns the fault that says so.
    pub fn download(&self, folder: &Path) -> Result<Option<Fault>> {
        let Some((published, units)) = &self.plan else {
            return Ok(Some(self.no_plan_fault()));
        };
        download_stage(
            &self.reader.store,
            &published.plan,
            units,
            &self.reader.view,
            folder,
        )?;
        Ok(None)
    }

    fn no_plan_fault(&self) -> Fault {
        let mut statuses = self.reader.view.jobs.values().map(|job| &job.status);
        let failure =
            statuses.find_map(|status| Some((&status.host, status.early_failure.as_ref()?)));
        match failure {
            Some((host, failure)) => Fault::error(
                FaultCode::Setup,
                format!("its job on {host} could not start: {failure}"),
            ),
            None => Fault::error(
                FaultCode::NoResults,
                "no job of this stage has got as far as its tests",
            ),
        }
    }
}
