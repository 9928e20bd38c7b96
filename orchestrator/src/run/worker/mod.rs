//! Starts and supervises the processes of a runner: listers, workers and controllers.
//!
//! Start with `process/`, which is the connection to one such process. `part_resources.rs` starts
//! workers on a part's GPUs and ports.

pub mod controller;
pub mod diagnose;
pub mod leaks;
pub mod part_resources;
pub mod process;
pub mod standalone;
