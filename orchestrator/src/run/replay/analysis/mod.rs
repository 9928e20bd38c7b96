//! Works out what a part really ran, how to run that again, and which of it makes a test fail.
//!
//! Nothing here uses the clock, files or processes.

pub mod history;
pub mod rerun;
pub mod search;
pub mod suspects;
#[cfg(test)]
mod tests;
