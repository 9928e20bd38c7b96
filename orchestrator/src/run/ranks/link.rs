//! The TCP connection between the relay and one agent: its handshake and its messages.

use super::rules::numbering::Hello;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use ring::hmac::{self, HMAC_SHA256};
use rustix::net::sockopt;
use serde::{Deserialize, Serialize};

use crate::host::process::info::Process;
use crate::host::random;
use crate::runners::protocol::{Order, Reply, Start};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);
/// After this long without an acknowledgement, the peer's node counts as dead. The kernels exchange
/// the probes, so a process that is merely starved of CPU is not taken for dead.
const SILENCE_LIMIT: Duration = Duration::from_secs(8);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROOF_BYTES: usize = 32;

/// A message from the relay to an agent.
#[derive(Serialize, Deserialize)]
pub enum ToAgent {
    /// Always the first message, which is sent once all ranks have joined.
    Launch(Box<WorkerLaunch>),
    Order(Order),
    /// Answers `AskController`. The bytes are in hexadecimal.
    ControllerAnswer(String),
    /// Terminates the worker.
    Stop,
}

/// How an agent starts its worker.
#[derive(Serialize, Deserialize)]
pub struct WorkerLaunch {
    pub argv: Vec<OsString>,
    pub cwd: OsString,
    /// The variables to add to those that the launcher has given the agent.
    pub env: Vec<(String, String)>,
    /// Whether the agent must make a `TMPDIR`, because the part's own is on another node.
    pub needs_tmpdir: bool,
    pub start: Start,
}

/// A message from an agent to the relay.
#[derive(Serialize, Deserialize)]
pub enum FromAgent {
    /// Always the first message.
    Hello(Hello),
    /// Whole lines that the worker has printed.
    Output(String),
    Reply(Reply),
    /// The worker's request to its controller, whose socket is on the first node. The bytes are in
    /// hexadecimal.
    AskController(String),
    /// The last message. No process of the worker is left.
    Gone {
        /// Completes the sentence "the rank ...". `None` means exit code 0.
        failure: Option<String>,
        leaked: Vec<Process>,
    },
}

#[derive(Clone, Copy)]
pub enum Side {
    Relay,
    Agent,
}

impl Side {
    fn peer(self) -> Self {
        match self {
            Self::Relay => Self::Agent,
            Self::Agent => Self::Relay,
        }
    }

    /// The text to sign. It names the side, so that a proof cannot be sent back to its author.
    fn statement(self, challenge: &[u8]) -> Vec<u8> {
        let name: &[u8] = match self {
            Self::Relay => b"relay",
            Self::Agent => b"agent",
        };
        [name, challenge].concat()
    }
}

/// 128 random bits, as text.
pub fn new_key() -> String {
    random::token() + &random::token()
}

/// Makes each side prove that it knows the key, which is never sent. Anyone on the cluster can
/// reach the relay's port, and must not be able to report a pass or to learn the run's secrets.
pub fn handshake(mut stream: &TcpStream, key: &str, side: Side) -> io::Result<()> {
    let key = hmac::Key::new(HMAC_SHA256, key.as_bytes());
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;

    let own_challenge = new_key();
    stream.write_all(own_challenge.as_bytes())?;
    let mut peers_challenge = vec![0; own_challenge.len()];
    stream.read_exact(&mut peers_challenge)?;

    stream.write_all(hmac::sign(&key, &side.statement(&peers_challenge)).as_ref())?;
    let mut proof = [0; PROOF_BYTES];
    stream.read_exact(&mut proof)?;
    let expected = side.peer().statement(own_challenge.as_bytes());
    hmac::verify(&key, &expected, &proof)
        .map_err(|_| io::Error::other("the other side does not know this worker's key"))?;

    stream.set_read_timeout(None)?;
    detect_dead_peer(stream)
}

fn detect_dead_peer(stream: &TcpStream) -> io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, PROBE_INTERVAL)?;
    sockopt::set_tcp_keepintvl(stream, PROBE_INTERVAL)?;
    sockopt::set_tcp_keepcnt(stream, SILENCE_LIMIT.as_secs() as u32 - 1)?;
    Ok(())
}
