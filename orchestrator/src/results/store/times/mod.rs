//! `durations: store`: the times that the store learns from runs, and the snapshots of them with
//! which plans are made.
//!
//! `measure.rs` turns a run into records, `learn.rs` turns all records into a snapshot, and
//! `snapshots.rs` chooses the snapshot that a command plans with.

mod learn;
mod measure;
mod snapshots;

pub use snapshots::{
    use_named_snapshot, use_newest_snapshot, use_snapshot_if_available, use_snapshot_of_commit,
};
