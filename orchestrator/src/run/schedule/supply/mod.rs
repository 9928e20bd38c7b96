//! Where each part's next test comes from: its planned queue, retries, further samples of a
//! benchmark, and take-over (work stealing) from other parts.
//!
//! Only this folder can add a test to a queue, and it imports nothing from `part/`. Start at
//! `all_queues.rs`.

mod all_queues;
mod estimates;
mod movable;
mod other_jobs;
mod queue;
mod requeue;
mod take_over;
mod time_limit;

pub use all_queues::Supply;
pub use estimates::Estimates;
pub use other_jobs::{OWN_PART, queued_tests};
pub use queue::TestQueue;
