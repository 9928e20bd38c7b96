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
mod scope;
pub mod sessions;
mod test_results;
#[cfg(test)]
mod tests;

pub use accepted::counted;
pub use assemble::judge;
pub use commits::other_commits;
pub use durations::measure_durations;
pub use format::{Drift, Leak, 
    Detail, Outcome, PartFault, PartProfile, PartRow, Report, Row, VERSION, Verdict, is_bystander,
};
pub use outcome::outcome_under;
pub use scope::Scope;
