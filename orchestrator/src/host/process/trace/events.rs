//! The lines of a trace. Only the run that started the tree reads them, so the format may change.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// A process id, as the tree's keeper sees it. The threads of a process share one.
pub type ProcessId = i32;

/// Something that happened in a tree. A trace has the events in the order in which they happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A process used this absolute path. One that is not UTF-8 is garbled, and so seems to be gone.
    Path(ProcessId, Access, String),
    /// A process tried to connect a socket. Only a trace that asks for these has them.
    Connected(ProcessId, Peer),
    /// A process added this text to the trace.
    Note(ProcessId, String),
    /// A process did something whose effects cannot be traced. The text completes "a process ...".
    Unseen(ProcessId, String),
    /// A process has ended. This comes before any later note, but may lag behind other events.
    Exited(ProcessId),
    /// The last line. A trace without it has lost events.
    End,
}

/// How a process used a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Access {
    Read,
    Executed,
    /// It found something there, and may know its size and time, as after `stat`.
    Examined,
    /// It found nothing there.
    Missing,
    Listed,
    /// It made the file or folder, or replaced all of the file's content.
    Created,
    /// It opened an existing file only to write into it.
    Changed,
}

/// The other end of a connection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Peer {
    Network(SocketAddr),
    /// The path of a Unix socket.
    File(String),
}
