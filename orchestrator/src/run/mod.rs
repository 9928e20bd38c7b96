//! Carries a run out: set-up, collection, and the loop that does what the scheduler asks.

pub mod ci_job;
pub mod conclusion;
pub mod conductor;
pub mod execute;
pub mod failures;
pub mod prepare;
pub mod replay;
pub mod schedule;
pub mod session;
pub mod worker;
