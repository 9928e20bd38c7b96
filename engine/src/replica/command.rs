//! The commands that the server sends to a replica, and the messages that come back.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Generate, Piece, StartProfile, UpdateWeights};

/// A request to a replica. Each one corresponds to an HTTP route.
#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    Generate(Generate),
    /// Like `Generate`, but the replica also sends a piece for each token before the answer.
    Stream(Generate),
    ResetPrefixCache,
    UpdateWeights(UpdateWeights),
    StartProfile(StartProfile),
    StopProfile,
    /// Asks for the replica's entry in `/server_info`.
    Describe,
}

/// A list that the server concatenates with those of the other replicas, or the reason for refusing
/// the command.
pub type Answer = Result<Vec<Value>, String>;

/// A replica responds to a command with any number of pieces, and then with one `Done`.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Piece(Piece),
    Done(Answer),
}

/// Delivers a message to the sender of a command.
pub(super) type Reply = Box<dyn Fn(Message) + Send>;

pub(crate) struct Job {
    pub command: Command,
    pub reply: Reply,
}
