//! Renders text for the console. Nothing here prints, or reads a file or a clock.
//!
//! A run shows `board` while it runs and `summary` at its end. `overview`, `pipeline`, `perf` and
//! `history` serve the other commands.

pub mod board;
pub mod colour;
pub mod history;
mod listings;
pub mod overview;
mod part_progress;
pub mod perf;
pub mod pipeline;
mod red_tests;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod totals;
pub mod triage;
