//! The commands that inspect a project and run no test: `check` and `which`.
//!
//! This folder reads the project and collects its tests. The pure code in `plan/check/` then
//! decides what to report.

pub mod check;
pub mod collect;
pub mod read_sources;
pub mod stages;
pub mod which;
pub mod why;
