//! The results of past runs, for people to read. No plan or verdict depends on them.
//!
//! `record` adds each run to the SQLite database of `store`, and `query` answers the questions of
//! `ci-run history` from it.

pub mod analysis;
pub mod hosts;
mod imports;
pub mod newly_red;
pub mod part_results;
mod past_result;
pub mod query;
pub mod record;
mod store;

pub use past_result::PastResult;
