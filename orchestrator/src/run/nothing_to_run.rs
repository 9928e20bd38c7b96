//! The end of a job of a shared run that comes too late to run a test.

use crate::plan::format::Plan;
use crate::results::journal::record::Stop;

pub struct NothingToRun {
    /// The plan with only those tests for which the job answers.
    pub plan: Plan,
    pub part: usize,
    /// Set if the job has tests, but the run has been stopped.
    pub stopped: Option<Stop>,
}
