//! Recorded times, with which plans are balanced: the time of each test, and of each set-up that a
//! group of tests shares.
//!
//! Start with [`Durations`]. `parse` reads it from a file, and `update` adds a run's measurements.
//! [`PytestSplitFile`] updates a file that must stay in the format of pytest-split.

mod keys;
mod parse;
mod pytest_split;
mod recorded;
mod snapshot;
#[cfg(test)]
mod tests;
mod update;

pub use keys::is_server_group;
pub use pytest_split::PytestSplitFile;
pub use recorded::Durations;
pub use snapshot::Snapshot;
