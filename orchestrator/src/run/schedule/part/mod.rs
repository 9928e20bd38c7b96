//! The state machine of one part: its lease, servers, worker and timers.
//!
//! `state.rs` has the states. Each step has two halves: `handle.rs` applies an event to the state,
//! and `advance.rs` then asks for whatever the test at the front of the queue still lacks.

mod advance;
mod handle;
mod lease;
mod machine;
mod profiling;
mod results;
mod servers;
mod state;
mod timer;
mod worker;
mod worker_exit;

pub use machine::PartMachine;
pub use state::{PartState, Phase};
