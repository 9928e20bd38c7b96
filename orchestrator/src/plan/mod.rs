//! Which part runs which test, and in what order. No files, clock or processes.
pub mod amend;
pub mod balance;
pub mod check;
pub mod estimate;
pub mod id_file;
pub mod planned;
pub mod select;

pub mod costs;
pub mod format;
pub mod needs;
pub mod stage;
pub mod ties;
