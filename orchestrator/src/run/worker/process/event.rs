//! The events that the owner of a runner's process receives.

use crate::host::process::tree::TreeEnd;
use crate::results::journal::span::Span;
use crate::runners::protocol::Reply;

/// Something that a runner's process did. A span is the part of the log that the process printed
/// since the previous span, and is `None` if it printed nothing.
#[derive(Clone)]
pub enum ProcessEvent {
    /// A reply that only reports progress has no span.
    Reply(Reply, Option<Span>),
    /// The conversation cannot go on, for this reason, so the process must be killed.
    Broken(String),
    /// The log could not be written, for this cause.
    LogWriteFailed(String),
    /// The process itself has exited. `Gone` follows once its descendants have too.
    LeaderExited,
    /// No process of the tree is left. This is always the last event.
    Gone(TreeEnd, Option<Span>),
}
