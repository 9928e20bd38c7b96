//! A pipeline's decisions: which stages run, what a job has left to do, and what its end means.
//!
//! Nothing here uses the clock, files or processes. The bot chooses stages by the same rules.

pub mod choose;
pub mod flags;
pub mod jobs;
pub mod matrix;
pub mod required;
pub mod sharing;
#[cfg(test)]
mod tests;
