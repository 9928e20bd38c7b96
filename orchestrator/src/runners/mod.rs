//! Everything that is particular to a kind of suite: pytest, nextest, scripts and serving
//! benchmarks.
//!
//! Each kind has a folder, whose `mod.rs` implements [`runner::Runner`], and a worker that speaks
//! [`protocol`]. Starting, timing and killing workers is the job of `run/`.
//!
//! To add a runner:
//!
//! 1. Copy `script/`, the smallest one. Its `mod.rs` holds the `Runner`, and its `worker.rs` holds
//!    a [`builtin_worker::Worker`], which only has to list the tests and run one of them.
//! 2. Add a variant to `RunnerKind` in `project/config/suite.rs`.
//! 3. Add the runner to [`registry`].

pub mod bench;
mod builtin_worker;
mod embedded;
pub mod ending;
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
