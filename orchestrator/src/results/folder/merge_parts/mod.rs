//! Finds parts that ran separately, and copies them into one run folder, for `merge`.

mod copy;
mod paths;
mod search;

pub use copy::{copies_to_replace, copy_into};
pub use paths::encloses;
pub use search::{MissingResults, find_journals};
