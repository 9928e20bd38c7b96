//! Metrics, and the one rule that judges them. No files, clock or processes.

pub mod compare;
mod ranks;
mod rule;
pub mod sampling;
pub mod statistics;
#[cfg(test)]
mod tests;
