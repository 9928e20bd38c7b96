//! Names in the kernel's abstract socket namespace, which show a lease even after its file has been removed.
//!
//! A cleaner of `/tmp` may empty the lock folder during a run. A name is no file, and lasts while a process holds it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

const PREFIX: &str = "ci-run/";

/// Holds the name for as long as the file is open. `None` if another process holds it.
pub fn light(name: &str) -> io::Result<Option<File>> {
    match UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("{PREFIX}{name}"))?) {
        Err(cause) if cause.kind() == ErrorKind::AddrInUse => Ok(None),
        bound => bound.map(|socket| Some(OwnedFd::from(socket).into())),
    }
}

/// What follows `start` in each name that is held in this network namespace.
pub fn lit(start: &str) -> Vec<String> {
    // Some sandboxes have no such table, and there only the lock folder shows leases.
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let start = format!(" @{PREFIX}{start}");
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(|line| Some(line.split_once(&start)?.1.to_owned()))
        .collect()
}
