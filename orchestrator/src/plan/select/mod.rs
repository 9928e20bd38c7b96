//! Decides which of the existing tests a stage runs. No files, clock or processes.
//!
//! The steps, in order: `collect_request` says what to collect from each suite, `catalog` indexes
//! what the runners found, `resolve` looks up one entry in the catalog, `selection` combines all
//! entries of a stage, and `narrow` applies flags such as `--test`.

pub mod by_gpus;
pub mod catalog;
pub mod collect_request;
pub mod explain;
pub mod matching;
pub mod missing_red_tests;
pub mod narrow;
pub mod reach;
pub mod resolve;
pub mod selection;
pub mod stale_durations;
