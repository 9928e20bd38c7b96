//! Describes GPUs: what a device is, which devices a mask names, and when a device counts as free.
//!
//! This folder is pure: it uses no clock, file, process or driver.

mod device;
pub mod mask;
mod simulated;
#[cfg(test)]
mod tests;
pub mod usage;

pub use device::{Device, MIB, NvmlAddress};
pub use simulated::Simulated;
