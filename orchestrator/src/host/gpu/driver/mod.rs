//! Finds out which GPUs the machine has and what is on them. Start at `inventory.rs`.
//!
//! A faulty driver can hang or crash its caller. NVML is therefore called on background threads
//! (`nvml.rs`), and CUDA only in a child process (`cuda.rs` starts `cuda_helper.rs`).

mod background_calls;
pub mod cuda;
pub mod cuda_helper;
mod facts;
mod inventory;
mod nvml;
mod timeout;

pub use inventory::Inventory;
pub use timeout::gpu_timeout;
