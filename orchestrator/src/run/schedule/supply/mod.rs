//! Where each part's next test comes from: its planned queue, retries, further samples of a
//! benchmark, and take-over (work stealing) from other parts.
//!
//! Only this folder can add a test to a queue. It imports nothing from `part/`. Start at
//! `queues.rs`.

mod estimates;
mod queue;
mod queues;
mod requeue;
mod take_over;

pub use estimates::Estimates;
pub use queue::TestQueue;
pub use queues::Supply;
