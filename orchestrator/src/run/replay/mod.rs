//! Runs tests of an earlier run again: a whole part for `repro`, and ever fewer tests for `bisect`.
//!
//! Both open the earlier run with `earlier_run.rs`, and decide what to run with `analysis/`.

pub(super) mod analysis;
pub mod bisect;
pub(super) mod earlier_run;
pub mod repro;
pub(super) mod trial;
