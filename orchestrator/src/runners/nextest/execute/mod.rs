//! Runs one test as nextest would: with its set-up scripts, thread limits, timeouts and retries.
//!
//! nextest runs all tests from one process, but here each part has its own worker. The workers
//! therefore coordinate through lock files in the suite's shared folder.

pub mod attempts;
pub mod command;
mod harness_output;
mod lock_files;
mod services;
pub mod setup;
mod setup_script;
pub mod slots;
pub mod waiting;
