//! The queue's policy: decides which of all the claims on the machine gets which devices.
//!
//! This folder is pure: it uses no clock, file, process or driver. Start at `decide.rs`.

mod claim;
mod decide;
#[cfg(test)]
mod tests;
mod wait_reason;

pub use claim::{Candidate, Claim, Request};
pub use decide::{Decision, decide};
pub use wait_reason::WaitReason;
