//! What ci-run keeps in the store that a project's machines share. Start with `location.rs`.

mod expiry;
mod feed;
mod history;
mod layout;
mod location;
mod part_log;
mod passes;
mod passes_of_runs;
mod pull_request;
mod reports;
mod retention;
mod settings;
mod times;

pub use feed::store_fault;
pub use layout::USES;
pub use location::{ProjectStore, apply_retention};
pub use passes::{PassQuery, StageRecords};
pub use settings::{Flags, arguments_for_bot_run, arguments_for_jobs, set_flags};
pub use times::{
    use_named_snapshot, use_newest_snapshot, use_snapshot_if_available, use_snapshot_of_commit,
};
