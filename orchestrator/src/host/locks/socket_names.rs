//! Names in the kernel's abstract socket namespace, which show a lease even after its file has been
//! removed.
//!
//! A cleaner of `/tmp` may empty the lock folder during a run, and another run could then lease the
//! same GPUs or ports. An abstract name is not a file, and lasts as long as its socket is open.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// This prefix keeps ci-run's names apart from those of other programs.
const NAMESPACE: &str = "ci-run/";

/// Takes the name for as long as the returned file is open. Returns `None` if it is already taken.
pub fn try_bind(name: &str) -> io::Result<Option<File>> {
    let address = SocketAddr::from_abstract_name(format!("{NAMESPACE}{name}"))?;
    match UnixDatagram::bind_addr(&address) {
        Ok(socket) => Ok(Some(OwnedFd::from(socket).into())),
        Err(cause) if cause.kind() == ErrorKind::AddrInUse => Ok(None),
        Err(cause) => Err(cause),
    }
}

/// The names that start with `prefix` and are taken in this network namespace, without the prefix.
pub fn list_bound(prefix: &str) -> Vec<String> {
    // Some sandboxes have no such table. There, only the lock folder shows the leases.
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    // The name is the last column of a line, and `@` marks it as abstract.
    let column_start = format!(" @{NAMESPACE}{prefix}");
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(|line| line.split_once(&column_start))
        .map(|(_, name)| name.to_owned())
        .collect()
}
