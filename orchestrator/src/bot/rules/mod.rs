//! The bot's decisions: what a comment asks for, who may ask for it, and what the answer is.
//!
//! Nothing here uses the network, a file or the clock. Start with `task.rs`, which describes the
//! life of a command, and `policy.rs`, which holds the permission checks.

pub mod command;
pub mod comments;
pub mod decision;
pub mod delivery;
pub mod earlier_runs;
pub mod event_time;
pub mod merge_group;
pub mod message;
pub mod policy;
pub mod pull_request;
pub mod reply;
pub mod reply_format;
pub mod request;
pub mod run_result;
pub mod scope;
mod statuses;
pub mod task;
#[cfg(test)]
mod tests;
pub mod transitions;
