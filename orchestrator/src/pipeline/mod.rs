//! Many stages as one: which of them run, what may be reused, and the verdict of the whole. No files or clock.

pub mod executor;
pub mod merge;
pub mod rules;
