//! Keeps passes, and the failures that cancel them, in the store.
//!
//! ```text
//! passes/COMMIT/FAMILY/SPLIT/
//!   CONFIGURATION.RUN.passed    the passes of one run or pipeline
//!   RUN.N.open                  the tests that a run is about to start
//!   RUN.N.failed, RUN.N.none    its failures, which replace all its objects with a lower N
//! ```
//!
//! No clock orders these. A run notes the failures that the store held before its first test, and
//! every other failure cancels its passes. An `open` object counts as the failure of all its tests,
//! so a run that is killed, or that cannot store its failures, leaves no older pass standing.
//!
//! `names.rs` has the names, `failures.rs` writes failures, and `reuse.rs` writes and reads passes.

mod failures;
mod names;
mod reuse;
#[cfg(test)]
mod tests;

pub use reuse::{PassQuery, StageRecords};
