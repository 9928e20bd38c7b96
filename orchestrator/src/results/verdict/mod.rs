//! Compares a plan with its journals, and gives one outcome for each test and a verdict.
//!
//! Start with `assemble`, which builds the report that `format` defines. Nothing in this folder
//! touches files, the clock or processes.

mod accepted;
mod assemble;
mod attempts;
mod benchmarks;
mod commits;
mod decide;
mod drift;
mod durations;
mod format;
mod outcome;
mod parts;
#[cfg(test)]
pub mod samples;
mod savings;
mod scope;
pub mod sessions;
mod slow_machines;
mod test_results;
#[cfg(test)]
mod tests;

pub use accepted::accepted_journals;
pub use assemble::judge;
pub use commits::unplanned_commit_fault;
pub use durations::{measure_durations, measure_stints};
pub use format::{
    AffectedSummary, Drift, Leak, Outcome, PartFault, PartProfile, PartSummary, Report,
    ReportedAttempt, ReportedTest, SharedRunAddress, VERSION, Verdict,
    stopped_for_failure_elsewhere,
};
pub use outcome::outcome_with_waiver;
pub use scope::Scope;
pub use slow_machines::SlowMachines;
