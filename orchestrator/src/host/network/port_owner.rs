//! Finds out from `/proc` whether a process tree owns the sockets that listen on a port.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::SocketAddrV4;

use crate::host::process::snapshot::ProcessSnapshot;

/// The state of a listening socket, as `/proc/net/tcp` writes it.
const LISTEN: &str = "0A";

/// Who listens on a port.
pub enum PortOwner {
    /// No listener was found, or the tree has no process through which to look for one.
    NoListener,
    /// Every socket that listens on the port is open in a process of the tree.
    Tree,
    /// At least one listening socket is open in no process of the tree.
    OtherProcess,
    /// A listening socket was not found in the tree, but some of the tree's descriptors could not
    /// be read. A setuid or setcap program hides them.
    Unknown,
}

pub fn find_port_owner(server: SocketAddrV4, tree: &[ProcessSnapshot]) -> PortOwner {
    let Some(first_process) = tree.first() else {
        return PortOwner::NoListener;
    };
    let mut unmatched = listeners_seen_by(first_process.pid, server);
    if unmatched.is_empty() {
        return PortOwner::NoListener;
    }

    let mut has_hidden_descriptors = false;
    for process in tree {
        for target in descriptor_targets(process.pid) {
            match target {
                Ok(target) => {
                    unmatched.remove(&target);
                }
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                    has_hidden_descriptors = true;
                }
                // The descriptor was closed, or the process exited, after it was listed.
                Err(_) => {}
            }
        }
    }

    if unmatched.is_empty() {
        PortOwner::Tree
    } else if has_hidden_descriptors {
        PortOwner::Unknown
    } else {
        PortOwner::OtherProcess
    }
}

/// The targets of a process's descriptors, such as `socket:[123]`. If the descriptors cannot be
/// listed, that error is the only item.
fn descriptor_targets(pid: i32) -> Vec<io::Result<String>> {
    let descriptors = match fs::read_dir(format!("/proc/{pid}/fd")) {
        Ok(descriptors) => descriptors,
        Err(cause) => return vec![Err(cause)],
    };
    let mut targets = Vec::new();
    for descriptor in descriptors.flatten() {
        let target = fs::read_link(descriptor.path());
        targets.push(target.map(|target| target.to_string_lossy().into_owned()));
    }
    targets
}

/// The listeners on a port in the network namespace of a process, which need not be ci-run's.
fn listeners_seen_by(pid: i32, server: SocketAddrV4) -> HashSet<String> {
    let mut listeners = HashSet::new();
    for table_name in ["tcp", "tcp6"] {
        if let Ok(table) = File::open(format!("/proc/{pid}/net/{table_name}")) {
            listeners.extend(parse_listeners(BufReader::new(table), server));
        }
    }
    listeners
}

/// The sockets in `/proc/net/tcp` or `tcp6` that could accept a connection to this
/// address. They are named like the targets of the links in `/proc/PID/fd`.
fn parse_listeners(table: impl BufRead, server: SocketAddrV4) -> Vec<String> {
    let host = format!("{:08X}", u32::from_ne_bytes(server.ip().octets()));
    let port_suffix = format!(":{:04X}", server.port());
    let mut sockets = Vec::new();
    // The first line holds the headings.
    for line in table.lines().skip(1).map_while(io::Result::ok) {
        let columns: Vec<&str> = line.split_whitespace().collect();
        // The kernel lists the listeners first, and a busy machine has very many rows after them.
        let [_, local_address, _, LISTEN, _, _, _, _, _, inode, ..] = columns[..] else {
            break;
        };
        let Some(address) = local_address.strip_suffix(&port_suffix) else {
            continue;
        };
        // An IPv6 address that maps the host's ends with the same digits.
        let is_host = address.ends_with(&host);
        let is_wildcard = address.bytes().all(|digit| digit == b'0');
        if is_host || is_wildcard {
            sockets.push(format!("socket:[{inode}]"));
        }
    }
    sockets
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_listener_is_found_only_on_an_address_that_loopback_reaches() {
        for (address, is_reachable) in [("127.0.0.1:0", true), ("127.0.0.2:0", false)] {
            let socket = TcpListener::bind(address).unwrap();
            let port = socket.local_addr().unwrap().port();
            let target = fs::read_link(format!("/proc/self/fd/{}", socket.as_raw_fd())).unwrap();

            let table = BufReader::new(File::open("/proc/self/net/tcp").unwrap());
            let listeners = parse_listeners(table, SocketAddrV4::new([127, 0, 0, 1].into(), port));
            let is_found = listeners.contains(&target.display().to_string());
            assert_eq!(is_found, is_reachable, "{address}");
        }
    }
}
