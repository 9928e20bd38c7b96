//! The messages that other threads send to the conductor's loop.

use crate::run::store_agent::StoreMessage;
use std::sync::mpsc::Sender;

use crate::error::Result;
use crate::host::gpu::Lease;
use crate::host::network::server::ServerEvent;
use crate::plan::requirement::ServerIndex;
use crate::run::schedule::indexes::PartIndex;
use crate::run::worker::process::ProcessEvent;
use crate::runners::profiler::Recording;

pub enum Message {
    Signal(i32),
    Store(StoreMessage),
    Part(PartIndex, PartMessage),
}

/// A message about one part.
pub enum PartMessage {
    /// Why the part's request to the GPU pool has to wait.
    Waiting(String),
    LeaseAnswered {
        request: RequestId,
        /// `Ok(None)` if the request was cancelled.
        lease: Result<Option<Lease>>,
    },
    MemoryChecked {
        request: RequestId,
        is_free: bool,
    },
    Server(ServerIndex, ServerEvent),
    Worker(Box<ProcessEvent>),
    Profilers(ProfilersAnswer),
}

/// Identifies a request to the GPU pool. An answer can race with the request's cancellation, and
/// must not be taken for the answer to the part's next request.
#[derive(Clone, Copy, PartialEq)]
pub struct RequestId(pub usize);

/// Has one result for each profiler that was asked, in the same order.
pub enum ProfilersAnswer {
    Started(Vec<Result<(), String>>),
    Stopped(Vec<Recording>),
}

/// Sends messages about one part to the loop.
#[derive(Clone)]
pub struct PartSender {
    part: PartIndex,
    sender: Sender<Message>,
}

impl PartSender {
    pub fn new(part: PartIndex, sender: Sender<Message>) -> Self {
        Self { part, sender }
    }

    /// A message that is sent after the loop has ended is dropped.
    pub fn send(&self, message: PartMessage) {
        self.sender.send(Message::Part(self.part, message)).ok();
    }
}
