//! A quiet run of some recorded workers, which `bisect` and `triage` make to see how one test ends.

use std::path::Path;

use super::analysis::history::WorkerHistory;
use super::analysis::rerun::{assignment_for, plan_for};
use crate::error::Result;
use crate::plan::format::Plan;
use crate::results::folder::Claim;
use crate::results::verdict::Scope;
use crate::run::options::{Options, Purpose};
use crate::run::prepare::head_start::HeadStart;
use crate::run::prepare::prepared::PreparedPlan;
use crate::run::session::stage_session::Session;
use crate::run::source::{ReadyToRun, TestSource};
use crate::run::{Judged, run_and_judge};

pub struct Trial<'t> {
    /// A plan that has all tests of the workers.
    pub plan: &'t Plan,
    pub part: usize,
    /// The test whose ending matters.
    pub test: &'t str,
    pub workers: Vec<WorkerHistory>,
}

impl Trial<'_> {
    /// Runs no set-up, and keeps no history. The results go into `out`.
    pub fn run<'s>(mut self, session: &'s Session<'s>, out: &Path) -> Result<Judged> {
        let options = Options {
            quiet: true,
            purpose: Purpose::Replay,
            ..Options::default()
        };
        run_and_judge(session, &mut self, &options, &Claim::take(out)?)
    }
}

impl TestSource for Trial<'_> {
    fn only_part(&self) -> Result<Option<usize>> {
        Ok(Some(self.part))
    }

    fn prepare<'s>(
        &mut self,
        session: &'s Session<'s>,
        _: &Options,
        _: &Path,
    ) -> Result<ReadyToRun<'s>> {
        let mut plan = plan_for(self.plan, self.part, &self.workers);
        // A waiver would make the failure green, here and in the `repro` that is meant to show it.
        if let Some(planned) = plan.tests.get_mut(self.test) {
            planned.waiver = None;
        }
        Ok(ReadyToRun {
            head_start: HeadStart::default(),
            prepared: PreparedPlan::unchecked(session, plan)?,
            hardware: session.hardware()?,
            assignments: vec![assignment_for(self.part, &self.workers)],
            scope: Scope::Part(self.part),
        })
    }
}
