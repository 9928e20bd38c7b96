//! Everything that is particular to a kind of suite: pytest, nextest, scripts, commands and
//! serving benchmarks.
//!
//! Each kind has a folder, whose `mod.rs` implements [`runner::Runner`], and a worker that speaks
//! [`protocol`]. Starting, timing and killing workers is the job of `run/`.
//!
//! `CONTRIBUTING.md` has the steps for adding a runner.

pub mod bench;
mod builtin_worker;
pub mod command;
mod embedded;
pub mod ending;
pub mod frame;
pub mod junit_case;
mod nextest;
pub mod profiler;
pub mod protocol;
mod pytest;
pub mod query;
pub mod recorder;
pub mod registry;
pub mod runner;
mod script;
pub mod selector;
pub mod test_id;
