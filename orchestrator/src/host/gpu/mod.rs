//! Finds the machine's GPUs, and leases them to tests.
//!
//! Each of these imports only those before it:
//!
//! - `devices/` describes a device, a mask and a device's usage. The folder is pure.
//! - `driver/` asks NVIDIA's driver and the host what there is, and builds the [`Inventory`].
//! - `leasing/` shares the devices among all runs on the machine. Its `mod.rs` follows a request
//!   from start to end, and is the place to start reading.
//! - `status.rs` is what `ci-run machine` shows.
//! - `self_test/` is `ci-run machine --check`.

mod devices;
mod driver;
mod leasing;
pub mod self_test;
mod status;

pub use devices::Simulated;
pub use driver::Inventory;
pub use driver::cuda::MODE as CUDA_MODE;
pub use driver::cuda_helper::main as cuda_main;
pub use leasing::{Cancel, Lease, OtherUsers, Pool, Request};
pub use status::MachineStatus;
