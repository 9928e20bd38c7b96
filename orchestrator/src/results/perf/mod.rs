//! Benchmarks: judging their metrics against baselines, and the work of the `perf` verbs.
//!
//! `rules` decides, for both the performance gate in a run and `perf compare`. The other files read
//! earlier runs and write baselines.

pub mod accept;
pub mod compare_paths;
pub mod measured;
pub mod rules;
