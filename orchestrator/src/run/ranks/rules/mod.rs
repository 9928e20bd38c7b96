//! How the ranks are numbered, and how their collections and results become those of one worker.

pub mod collections;
pub mod numbering;
pub mod results;
#[cfg(test)]
mod tests;
