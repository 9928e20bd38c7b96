//! Decides which trial `triage` makes next, and what the results mean. Start with `inquiry/`.
//!
//! Nothing here uses the clock, files or processes.

pub mod commit_search;
pub mod failure;
pub mod inquiry;
pub mod sampling;
#[cfg(test)]
mod tests;
