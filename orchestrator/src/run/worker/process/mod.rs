//! One process of a runner: orders go out over a socket, replies come back, and output goes to a
//! log.
//!
//! Start with `handle.rs`. Each process has a thread, in `reader.rs`, that reads its replies and
//! copies its output from the capture file into the log.

mod capture;
mod connection;
mod event;
mod handle;
mod log;
mod reader;

pub use event::ProcessEvent;
pub use handle::{Invocation, RunnerProcess};
