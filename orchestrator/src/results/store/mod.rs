//! What ci-run keeps in the store that a project's machines share. Start with `location.rs`.

mod expiry;
mod layout;
mod location;
mod pull_request;
mod retention;
mod settings;

pub use location::{ProjectStore, apply_retention};
pub use settings::{Flags, arguments_for_bot_run, arguments_for_jobs, set_flags};
