//! Many stages as one: which of them run, what may be reused, and the verdict of the whole. No files or clock.

pub mod choose;
pub mod flags;
pub mod format;
pub mod jobs;
pub mod matrix;
pub mod reuse;
#[cfg(test)]
mod tests;
