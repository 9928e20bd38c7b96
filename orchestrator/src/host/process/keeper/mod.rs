//! The keeper: the helper process that stands between ci-run and a process tree.
//!
//! The keeper is a subreaper, so every orphan of the tree becomes its child. When it has no
//! children left, that proves that the tree is gone. It sleeps until a child exits, or until ci-run
//! sends an order or dies.
//!
//! `protocol` has the messages, `startup` starts the leader, and `supervisor` is the main loop. The
//! keeper has no debug log, so it silently drops the errors of its best-effort steps.

mod protocol;
mod startup;
mod supervisor;

pub use protocol::{Launch, Report, StopOrder};
pub use startup::{MODE, PROCESS_NAME, main};
