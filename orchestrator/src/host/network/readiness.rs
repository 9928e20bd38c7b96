//! Polls a starting server until it is ready.
//!
//! A response counts only if the listening socket belongs to the server's own process tree.
//! Otherwise, a leftover server on the same port could answer for the new one.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use regex::Regex;

use super::endpoint::Endpoint;
use super::port_owner::{PortOwner, find_port_owner};
use crate::host::backoff::Backoff;
use crate::host::process::log::Log;
use crate::host::process::tree::TreeHandle;

/// The timeout is this long because some health checks run the model.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How to tell that a server is ready.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ReadyCheck {
    /// A GET of this path returns a 2xx status.
    Http(String),
    /// The port accepts a connection.
    Tcp,
    /// A line of output matches. Output of earlier starts, in the same log, does not count.
    Log(#[serde(serialize_with = "write_regex", deserialize_with = "read_regex")] Regex),
}

fn write_regex<S: Serializer>(regex: &Regex, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(regex)
}

fn read_regex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

/// Waits for one start of a server to pass its [`ReadyCheck`].
pub struct ReadinessProbe {
    check: ReadyCheck,
    endpoint: Endpoint,
    log: Log,
    /// The thread that copies the log sets this when a line matches.
    log_matched: Arc<AtomicBool>,
    /// Whether nothing listened on the port before the server started.
    port_was_free: bool,
    /// Whether the server has been found to own the port. That costly check is then not repeated.
    server_owns_port: bool,
    has_warned_of_other_listener: bool,
}

impl ReadinessProbe {
    /// Call this before the server starts, so that any listener found now is known to be another
    /// program.
    pub fn new(
        check: ReadyCheck,
        endpoint: Endpoint,
        log: Log,
        log_matched: Arc<AtomicBool>,
    ) -> Self {
        let port_was_free = match check {
            // This check never uses the port, so other listeners do not matter.
            ReadyCheck::Log(_) => true,
            ReadyCheck::Http(_) | ReadyCheck::Tcp => endpoint.connect().is_err(),
        };
        Self {
            check,
            endpoint,
            log,
            log_matched,
            port_was_free,
            server_owns_port: false,
            has_warned_of_other_listener: false,
        }
    }

    /// Returns true when the server is ready, and false if its leader ends first.
    pub fn wait_until_ready(mut self, tree: &TreeHandle) -> bool {
        let check = self.check.clone();
        let mut backoff = Backoff::up_to(MAX_POLL_INTERVAL);
        while !tree.leader_ended() {
            if self.passes(&check, tree) {
                // The leader may have ended while the check was waiting for a response.
                return !tree.leader_ended();
            }
            backoff.sleep();
        }
        // The server has probably exited because it could not bind its port.
        if !self.port_was_free {
            self.warn_of_other_listener();
        }
        false
    }

    fn passes(&mut self, check: &ReadyCheck, tree: &TreeHandle) -> bool {
        match check {
            ReadyCheck::Log(_) => self.log_matched.load(Ordering::Relaxed),
            ReadyCheck::Tcp => self.connect_to_server(tree).is_some(),
            ReadyCheck::Http(path) => {
                let Some(stream) = self.connect_to_server(tree) else {
                    return false;
                };
                let response = self.endpoint.get(stream, path, RESPONSE_TIMEOUT);
                response.is_ok_and(|response| response.is_success())
            }
        }
    }

    /// Returns `None` if nothing listens on the port, or if the listener is not the server.
    fn connect_to_server(&mut self, tree: &TreeHandle) -> Option<TcpStream> {
        let stream = self.endpoint.connect().ok()?;
        if !self.server_owns_port {
            self.server_owns_port = self.check_port_owner(tree);
        }
        self.server_owns_port.then_some(stream)
    }

    /// Returns whether the server owns the port, and warns if another program does.
    fn check_port_owner(&mut self, tree: &TreeHandle) -> bool {
        match find_port_owner(self.endpoint.address, &tree.snapshots()) {
            PortOwner::Tree => true,
            PortOwner::NoListener => false,
            // If the port was free before the server started, the listener is most likely its own.
            PortOwner::Unknown if self.port_was_free => true,
            PortOwner::Unknown | PortOwner::OtherProcess => {
                // A server that exits during the check makes its own socket look like another's.
                if !tree.leader_ended() {
                    self.warn_of_other_listener();
                }
                false
            }
        }
    }

    /// Writes the warning to the server's log, at most once.
    fn warn_of_other_listener(&mut self) {
        if self.has_warned_of_other_listener {
            return;
        }
        self.has_warned_of_other_listener = true;
        let port = self.endpoint.address.port();
        self.log.append_line(&format!(
            "ci-run: a process that is not part of this server listens on port {port}; \
             its answers do not count. \
             If it forwards to the server, as Docker does, use `ready: {{log: REGEX}}`"
        ));
    }
}
