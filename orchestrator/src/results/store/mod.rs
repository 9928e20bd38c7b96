//! What ci-run keeps in the store that a project's machines share. Start with `location.rs`.

mod feed;
mod history;
mod location;
mod part_log;
mod passes;
mod passes_of_runs;
mod times;

pub use feed::store_fault;
pub use location::{ProjectStore, set_location_from_flag};
pub use passes::{PassQuery, StageRecords};
pub use times::{
    use_named_snapshot, use_newest_snapshot, use_snapshot_if_available, use_snapshot_of_commit,
};
