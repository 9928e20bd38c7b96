//! Which part runs which test, and in what order. No files, clock or processes.
pub mod amend;
pub mod balance;
pub mod estimate;

mod costs;
pub mod emptiness;
pub mod format;
pub mod needs;
pub mod stage;
mod ties;
