//! Where the tests of a run come from. This is all that differs between `run`, `repro` and
//! `bisect`.

use super::nothing_to_run::NothingToRun;
use std::path::Path;

use super::assignment::Assignment;
use super::options::Options;
use super::prepare::head_start::HeadStart;
use super::prepare::prepared::PreparedPlan;
use super::session::hardware::Hardware;
use super::session::stage_session::Session;
use crate::error::Result;
use crate::results::verdict::{Report, Scope};

/// Supplies the tests of one run.
pub trait TestSource {
    /// The index of the part that runs, if only one does. The results of other parts stay in the
    /// run's folder.
    fn only_part(&self) -> Result<Option<usize>>;

    /// Refuses wrong input before the run's folder is touched.
    fn check(&self, _session: &Session) -> Result<()> {
        Ok(())
    }

    /// Whether a later merge gives the verdict that counts, and keeps it in the history.
    fn is_judged_elsewhere(&self) -> bool {
        false
    }

    /// Comes before any set-up, and returns `None` unless the run can end at once.
    fn check_for_work(
        &mut self,
        _session: &Session,
        _options: &Options,
        _folder: &Path,
    ) -> Result<Option<NothingToRun>> {
        Ok(None)
    }

    /// Checks the hardware, runs set-up and collection where needed, and says what each part is to
    /// run.
    fn prepare<'s>(
        &mut self,
        session: &'s Session<'s>,
        options: &Options,
        folder: &Path,
    ) -> Result<ReadyToRun<'s>>;

    /// Adds the faults that only the source can know of.
    fn add_faults(&mut self, _report: &mut Report) {}
}

/// A prepared run, whose parts can now be executed.
pub struct ReadyToRun<'s> {
    /// Workers that were started during collection, if any were.
    pub head_start: HeadStart<'s>,
    pub prepared: PreparedPlan,
    pub hardware: Hardware,
    pub assignments: Vec<Assignment>,
    /// How much of the plan the verdict speaks for.
    pub scope: Scope,
}
