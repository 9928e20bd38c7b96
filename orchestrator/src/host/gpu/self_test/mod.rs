//! `ci-run machine --check`: tests everything that runs rely on, on the machine's real GPUs.
//!
//! The self-test takes leases like any run, so it disturbs no other run. Start at `sequence.rs`,
//! which lists the checks. The checks of leases use *holders*: child processes that each stand in
//! for a run, by leasing a device and allocating memory on it.

mod context;
mod device_checks;
mod holder;
mod holder_process;
mod holder_protocol;
mod lease_checks;
mod report;
mod sequence;

pub use holder_process::main as holder_main;
pub use holder_protocol::MODE as HOLDER_MODE;
pub use report::Check;
pub use sequence::run;
