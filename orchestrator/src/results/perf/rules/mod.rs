//! Decides whether a benchmark's metrics have regressed, and how many samples that takes.
//!
//! Start with `judge`, which holds the rule for one metric. `compare` applies it to all metrics,
//! and `sampling` to the samples that a benchmark gives run by run. Nothing in this folder touches
//! files, the clock or processes.

pub mod benchmark;
pub mod compare;
pub mod comparison;
mod judge;
mod ranks;
pub mod sampling;
pub mod statistics;
#[cfg(test)]
mod tests;
