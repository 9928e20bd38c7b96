//! Which GPUs there are, and who may use them. `mask.rs` and `queue.rs` decide; the rest does.

mod claims;
mod cuda;
mod facts;
mod health;
mod inventory;
mod lost;
mod mask;
mod nvml;
mod pool;
mod queue;
mod simulated;
#[cfg(test)]
mod tests;

pub use claims::{Cancel, holders};
pub(super) use cuda::{MODE as CUDA_MODE, main as cuda_main};
pub use inventory::{Device, Inventory};
pub use pool::{Lease, Pool};
pub use queue::Request;
pub use simulated::Simulated;

pub const MIB: u64 = 1 << 20;
