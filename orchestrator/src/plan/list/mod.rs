//! The logic of `ci-run list`, which shows the entries that facts select, without collecting tests.
//!
//! `read` finds the lists, waivers and facts on disk. `listing` selects the entries and formats
//! them, and touches no files.

mod listing;
mod read;

pub use listing::Listing;
pub use read::ListRequest;
