//! Polls a starting server. An answer counts only if the socket that listens belongs to the server's own tree.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use regex::Regex;

use super::endpoint::Endpoint;
use super::server::Ready;
use crate::host::backoff::Backoff;
use crate::host::process::log::Log;
use crate::host::process::tree::Handle;

/// Some health checks run the model.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// How much of one line of the log is kept for matching.
const LONGEST_LINE: usize = 64 << 10;

pub struct Probe {
    ready: Ready,
    endpoint: Endpoint,
    log: Log,
    log_matched: Arc<AtomicBool>,
    port_was_free: bool,
    owns_port: bool,
    named_stranger: bool,
}

impl Probe {
    /// To be made before the server starts: a listener so far is not its own.
    pub fn new(ready: Ready, endpoint: Endpoint, log: Log, log_matched: Arc<AtomicBool>) -> Self {
        let port_was_free = matches!(ready, Ready::Log(_)) || endpoint.connect().is_err();
        Self {
            ready,
            endpoint,
            log,
            log_matched,
            port_was_free,
            owns_port: false,
            named_stranger: false,
        }
    }

    /// Returns true when the server is ready, and false when it has ended first.
    pub fn wait(mut self, tree: &Handle) -> bool {
        let (ready, mut backoff) = (
            self.ready.clone(),
            Backoff::up_to(Duration::from_millis(100)),
        );
        while !tree.leader_ended() {
            let is_ready = match &ready {
                Ready::Log(_) => self.log_matched.load(Ordering::Relaxed),
                Ready::Tcp => self.connect_to_own(tree).is_some(),
                Ready::Http(path) => self.connect_to_own(tree).is_some_and(|stream| {
                    self.endpoint
                        .ask(stream, path, None, ANSWER_TIMEOUT)
                        .is_ok_and(|answer| answer.is_success())
                }),
            };
            if is_ready {
                return !tree.leader_ended();
            }
            backoff.sleep();
        }
        if !self.port_was_free {
            self.name_stranger();
        }
        false
    }

    fn connect_to_own(&mut self, tree: &Handle) -> Option<TcpStream> {
        let stream = self.endpoint.connect().ok()?;
        self.owns_port = self.owns_port || self.check_owner(tree);
        self.owns_port.then_some(stream)
    }

    fn check_owner(&mut self, tree: &Handle) -> bool {
        let rows = tree.rows();
        let Some(first) = rows.first() else {
            return false;
        };
        // Read through one of its processes, the tables are those of the server's network namespace.
        let tables = ["tcp", "tcp6"]
            .iter()
            .filter_map(|name| File::open(format!("/proc/{}/net/{name}", first.pid)).ok());
        let mut listeners: HashSet<String> = tables
            .flat_map(|table| listeners(BufReader::new(table), self.endpoint.port))
            .collect();
        if listeners.is_empty() {
            return false;
        }
        let mut hidden = false;
        for row in &rows {
            let open = fs::read_dir(format!("/proc/{}/fd", row.pid));
            hidden |= open
                .as_ref()
                .is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied);
            for target in open
                .into_iter()
                .flatten()
                .flatten()
                .map(|fd| fs::read_link(fd.path()))
            {
                match target {
                    Ok(target) => _ = listeners.remove(&*target.to_string_lossy()),
                    Err(cause) => hidden |= cause.kind() == ErrorKind::PermissionDenied,
                }
            }
        }
        // A setuid or setcap server hides its descriptors. It gets the benefit of the doubt on a port that was free.
        let ours = listeners.is_empty() || (hidden && self.port_was_free);
        if !ours && !tree.leader_ended() {
            self.name_stranger();
        }
        ours
    }

    fn name_stranger(&mut self) {
        if !std::mem::replace(&mut self.named_stranger, true) {
            let line = format!(
                "ci-run: a process that is not part of this server listens on port {}; its answers do not count. \
                 If it forwards to the server, as Docker does, use `ready: {{log: REGEX}}`",
                self.endpoint.port
            );
            self.log.remark(&line);
        }
    }
}

/// Looks for the line of `ready: {log: REGEX}` in one start's output.
pub struct LogWatch {
    /// `None` once it has matched, or if the server is ready in another way.
    pattern: Option<Regex>,
    open_line: Vec<u8>,
    pub matched: Arc<AtomicBool>,
}

impl LogWatch {
    pub fn new(ready: &Ready) -> Self {
        let pattern = if let Ready::Log(pattern) = ready {
            Some(pattern.clone())
        } else {
            None
        };
        Self {
            pattern,
            open_line: Vec::new(),
            matched: Arc::default(),
        }
    }

    pub fn feed(&mut self, output: &[u8]) {
        if self
            .pattern
            .take_if(|pattern| feed(&mut self.open_line, output, pattern))
            .is_some()
        {
            self.matched.store(true, Ordering::Relaxed);
        }
    }
}

/// Matches each line, the unfinished last one too, with and without its colours.
fn feed(open_line: &mut Vec<u8>, more: &[u8], pattern: &Regex) -> bool {
    let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
    open_line.extend_from_slice(more);
    let found = open_line
        .split(ends_line)
        .filter(|line| !line.is_empty())
        .map(String::from_utf8_lossy)
        .any(|line| {
            pattern.is_match(&line)
                || (line.contains('\x1b') && pattern.is_match(&console::strip_ansi_codes(&line)))
        });
    let finished = open_line.iter().rposition(ends_line).map_or(0, |at| at + 1);
    open_line.drain(..finished.max(open_line.len().saturating_sub(LONGEST_LINE)));
    found
}

/// The sockets in `/proc/net/tcp` or `tcp6` that could take a connection to 127.0.0.1, named as in `/proc/PID/fd`.
fn listeners(table: impl BufRead, port: u16) -> Vec<String> {
    const LISTEN: &str = "0A";
    let loopback = format!("{:08X}", u32::from_ne_bytes(Ipv4Addr::LOCALHOST.octets()));
    let mut found = Vec::new();
    for line in table.lines().skip(1).map_while(io::Result::ok) {
        // Listeners come first, and a busy machine has very many rows after them.
        let [_, local, _, LISTEN, _, _, _, _, _, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            break;
        };
        if let Some(address) = local.strip_suffix(&format!(":{port:04X}"))
            && (address.ends_with(&loopback) || address.bytes().all(|digit| digit == b'0'))
        {
            found.push(format!("socket:[{inode}]"));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn the_log_is_matched_line_by_line_however_it_arrives() {
        let pattern = Regex::new("^ready on \\d+$").unwrap();
        let cases: [(&[&[u8]], bool); 6] = [
            (&[b"loading\nready on 80\nmore\n"], true),
            (&[b"rea", b"dy on 80"], true),
            (&[b"\xff 10%\rready on 80\r\n"], true),
            (&[b"\x1b[32mready\x1b[0m on 80\n"], true),
            (&[b"ready\n", b" on 80\n"], false),
            (&[b"not ", b"ready on 80\n"], false),
        ];
        for (chunks, expected) in cases {
            let mut open_line = Vec::new();
            assert_eq!(
                chunks
                    .iter()
                    .any(|chunk| feed(&mut open_line, chunk, &pattern)),
                expected,
                "{chunks:?}"
            );
        }
    }

    #[test]
    fn a_listener_is_found_only_on_an_address_that_loopback_reaches() {
        for (address, reached) in [("127.0.0.1:0", true), ("127.0.0.2:0", false)] {
            let socket = TcpListener::bind(address).unwrap();
            let name = fs::read_link(format!("/proc/self/fd/{}", socket.as_raw_fd())).unwrap();
            let table = BufReader::new(File::open("/proc/self/net/tcp").unwrap());
            let found = listeners(table, socket.local_addr().unwrap().port());
            assert_eq!(
                found.contains(&name.display().to_string()),
                reached,
                "{address}"
            );
        }
    }
}
