//! Everything that is particular to a kind of suite: pytest, nextest, scripts and serving benchmarks.
//!
//! Each kind implements [`runner::Runner`], and has a worker that speaks [`protocol`]. Starting, timing and killing
//! workers is the job of `run/`.

pub mod bench;
pub mod ending;
mod native;
mod nextest;
pub mod profiler;
pub mod protocol;
mod pytest;
pub mod query;
pub mod registry;
pub mod runner;
mod script;
pub mod selector;
pub mod test_id;
