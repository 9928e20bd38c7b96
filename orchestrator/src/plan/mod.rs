//! Which part runs which test, and in what order. No files, clock or processes.
pub mod balance;
pub mod estimate;
pub mod groups;

pub mod format;
