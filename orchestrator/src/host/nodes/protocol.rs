//! The messages between ci-run and its steps. Both sides are always the same binary.

use std::ffi::OsString;
use std::net::SocketAddrV4;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::host::network::server::ReadyCheck;
use crate::host::process::info::Process;
use crate::host::process::tree::Exit;

/// A message to a step, on its stdin. The step ends when that stream does.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// A first order, which `Held` or `Failed` answers.
    Hold(Hold),
    /// Asks a holding step whether its node is still there. Answered by `Pong`.
    Ping,
    /// A first order. The server's output becomes the step's stderr.
    Serve(Serve),
    StopServer {
        grace: Duration,
    },
}

/// Makes a step lease ports on its node, and clean up the node at the end.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hold {
    pub port_count: u16,
    /// The value of `--simulate-gpus`.
    pub simulated_gpus: Option<String>,
    /// The value that marks the processes of this run. See `janitor`.
    pub mark: String,
}

/// Makes a step run a server under a keeper.
#[derive(Serialize, Deserialize)]
pub struct Serve {
    pub argv: Vec<OsString>,
    pub cwd: OsString,
    pub env: Vec<(OsString, OsString)>,
    pub grace: Duration,
    pub address: SocketAddrV4,
    pub ready_check: ReadyCheck,
}

/// A message from a step, on its stdout.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Held { first_port: u16, gpus: Vec<NodeGpu> },
    Failed(String),
    Pong,
    ServerReady,
    ServerLeaderEnded(Exit),
    ServerGone { exit: Exit, leaked: Vec<Process> },
}

/// A working GPU that the job has on a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeGpu {
    /// `None` for another vendor's device, whose model is not known.
    pub model: Option<String>,
    /// The device's name in reports.
    pub label: String,
}
