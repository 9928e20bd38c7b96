//! Finds the stages that run a test, for `ci-run which`.
//!
//! `candidates.rs` picks the stages that are worth collecting. A [`Search`] then takes their
//! collections one by one, and produces the [`Answer`].

mod answer;
mod candidates;
mod matching;
mod search;

pub use answer::Answer;
#[cfg(test)]
pub use answer::comment_that_runs;
pub use candidates::stages_to_collect;
pub use search::Search;
