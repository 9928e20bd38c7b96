//! The one loop of a run. It feeds events to the scheduler, carries out the effects that come back,
//! and writes the journals.
//!
//! Whatever waits for a worker, a server, a lease, a profiler or a signal does so on a thread of
//! its own, and sends a `Message` to the loop. Start at `event_loop.rs`. From there `receive.rs`
//! turns messages into events, and `effects.rs` turns effects into actions on a `LivePart`.

mod artifacts;
mod collection;
mod context;
mod effects;
mod event_loop;
mod gate;
pub mod journals;
mod live_part;
mod message;
mod places;
mod profiler_settings;
mod profiling;
mod receive;
mod results;
mod store_messages;
mod worker_messages;
mod workload;

pub use context::RunContext;
pub use event_loop::{PartFolder, conduct};
pub use workload::{build_workload, share_workload};
