//! Runs a worker as several ranks, which a launcher such as torchrun, mpirun or srun starts.
//!
//! ```text
//! ci-run - relay - the suite's wrapper - agent - keeper - worker    rank 0
//!                                      \ agent - keeper - worker    rank 1
//! ```
//!
//! To ci-run, the *relay* is one ordinary worker. It passes each order to all ranks, and combines
//! their replies. The wrapper starts an *agent* for each rank, perhaps on another node. An agent
//! connects to the relay over TCP, runs the real worker, and sends on its replies, output and exit.
//!
//! Start reading at `relay.rs`. `rules/` has the decisions, which touch no process.

mod agent;
mod entry_point;
mod group;
mod launcher;
mod link;
mod output;
mod relay;
mod rules;

pub use entry_point::{relay_command, serve_if_asked};
