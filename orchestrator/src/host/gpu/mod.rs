//! Which GPUs there are, and who may use them. `mask.rs`, `usage.rs` and `queue.rs` decide; the rest does.

mod claims;
mod cuda;
mod facts;
mod health;
mod inventory;
mod lines;
mod lost;
mod mask;
mod memory_wait;
mod nvml;
mod pool;
mod questions;
mod queue;
pub mod self_test;
mod simulated;
#[cfg(test)]
mod tests;
mod usage;
mod waiter;

pub use claims::{Cancel, holders};
pub use cuda::{MODE as CUDA_MODE, main as cuda_main};
pub use health::Company;
pub use inventory::{Device, Inventory};
pub use pool::{Lease, Pool};
pub use queue::Request;
pub use simulated::Simulated;
pub use usage::{Program, list as list_programs};

pub const MIB: u64 = 1 << 20;
