//! Leases blocks of ports, against all other runs on the machine.
//!
//! Asking the kernel for a free port would be a race: it may hand out the same port again before
//! the server has bound it.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;

use rustix::io::Errno;
use rustix::net::{AddressFamily, bind, sockopt};

use crate::error::{Error, Result};
use crate::host::locks::folder::LockFolder;
use crate::host::locks::lease_handle::LeaseHandle;
use crate::host::locks::socket_names;
use crate::host::random;
use crate::host::syscall::{check_errno, tcp_socket};

/// Blocks start on a multiple of this.
const ALIGNMENT: u16 = 16;
const MAX_BLOCK_SIZE: u16 = 4096;
/// The ports that blocks are taken from. They avoid the usual fixed ports: low ones such as 8000,
/// torch's 29400 and 29500, SGLang's 30000, and the node ports of Kubernetes.
const USABLE_RANGES: [RangeInclusive<u16>; 2] = [10_240..=29_183, 32_768..=65_535];
/// Linux's default range for the local ports of outgoing connections.
const DEFAULT_EPHEMERAL_RANGE: RangeInclusive<u16> = 32_768..=60_999;
/// With fewer candidates than this outside the ephemeral range, that range is used too.
const MIN_CANDIDATES: usize = 64;

/// A leased block of consecutive ports.
pub struct Ports {
    first: u16,
    lease_handle: LeaseHandle,
}

/// Whether a port counts as free while it has old connections in `TIME_WAIT`.
#[derive(Clone, Copy, PartialEq)]
enum TimeWait {
    Refuse,
    Accept,
}

/// A block of consecutive ports that could be leased.
#[derive(Clone, Copy)]
struct Block {
    first: u16,
    count: u16,
}

impl Block {
    fn last(self) -> u16 {
        self.first + (self.count - 1)
    }

    fn ports(self) -> RangeInclusive<u16> {
        self.first..=self.last()
    }

    fn is_outside(self, range: &RangeInclusive<u16>) -> bool {
        self.last() < *range.start() || self.first > *range.end()
    }
}

impl Ports {
    /// Leases `count` consecutive ports that are all free now.
    pub fn lease(count: u16) -> Result<Self> {
        if !(1..=MAX_BLOCK_SIZE).contains(&count) {
            return Err(Error::input(format!(
                "a block of {count} ports cannot be leased: the limits are 1 and {MAX_BLOCK_SIZE}"
            )));
        }
        let folder = LockFolder::open("ports")?;
        let mut blocks = candidate_blocks(count, &ephemeral_range());
        // The search starts at a random block, so that concurrent runs seldom try the same one,
        // and a block is seldom leased again while its old connections linger.
        let start_index = random::number() as usize % blocks.len();
        blocks.rotate_left(start_index);

        // Only a server that sets SO_REUSEADDR can bind a port with connections in TIME_WAIT, so
        // such ports are the second choice.
        for time_wait in [TimeWait::Refuse, TimeWait::Accept] {
            for &block in &blocks {
                let leased = Self::try_lease(&folder, block, time_wait);
                if let Some(ports) = leased.map_err(|cause| folder.fault(cause))? {
                    tracing::debug!(ports = ?block.ports(), "leased a block of ports");
                    return Ok(ports);
                }
            }
        }
        Err(Error::Machine(format!("no block of {count} ports is free")))
    }

    /// Returns `None` if another run has leased a port of the block, or a program has bound one.
    fn try_lease(
        folder: &LockFolder,
        block: Block,
        time_wait: TimeWait,
    ) -> io::Result<Option<Self>> {
        let Some(table) = try_lock_in_table(folder, block)? else {
            return Ok(None);
        };
        let Some(mut files) = try_bind_socket_names(block)? else {
            return Ok(None);
        };
        // The ports are tested last. The test binds them for a moment, which could make the server
        // of another run fail to start if that run had leased them.
        if !block.ports().all(|port| is_free(port, time_wait)) {
            return Ok(None);
        }
        files.push(table);
        Ok(Some(Self {
            first: block.first,
            lease_handle: LeaseHandle::from_files(files),
        }))
    }

    pub fn first_port(&self) -> u16 {
        self.first
    }

    /// A handle that keeps the block leased, even after `self` is dropped.
    pub fn lease_handle(&self) -> LeaseHandle {
        self.lease_handle.clone()
    }
}

/// The range from which the kernel takes the local ports of outgoing connections.
fn ephemeral_range() -> RangeInclusive<u16> {
    let text =
        std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let bounds: Vec<u16> = text
        .split_whitespace()
        .filter_map(|bound| bound.parse().ok())
        .collect();
    match bounds[..] {
        [first, last] => first..=last,
        _ => DEFAULT_EPHEMERAL_RANGE,
    }
}

/// The blocks of `count` ports to choose from. They avoid the ephemeral range, where any outgoing
/// connection could take a leased port, unless that leaves too few blocks.
fn candidate_blocks(count: u16, ephemeral: &RangeInclusive<u16>) -> Vec<Block> {
    let mut all_blocks = Vec::new();
    for range in &USABLE_RANGES {
        let last_start = range.end() - (count - 1);
        for first in (*range.start()..=last_start).step_by(ALIGNMENT.into()) {
            all_blocks.push(Block { first, count });
        }
    }
    let preferred: Vec<Block> = all_blocks
        .iter()
        .copied()
        .filter(|block| block.is_outside(ephemeral))
        .collect();
    if preferred.len() < MIN_CANDIDATES {
        all_blocks
    } else {
        preferred
    }
}

/// Locks one byte of the shared table file for each port, so that a block of any size costs one
/// descriptor. Returns `None` if any of the bytes is locked already.
///
/// This is an open file description lock. Like an `flock`, it lasts until every copy of the
/// descriptor is closed, including a keeper's.
fn try_lock_in_table(folder: &LockFolder, block: Block) -> io::Result<Option<File>> {
    let table = folder.open_permanent("table")?;
    let byte_range = libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: block.first.into(),
        l_len: block.count.into(),
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and the call only reads `byte_range`.
    let returned = unsafe { libc::fcntl(table.as_raw_fd(), libc::F_OFD_SETLK, &byte_range) };
    match check_errno(returned) {
        Ok(_) => Ok(Some(table)),
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(None),
        Err(cause) => Err(cause),
    }
}

/// Takes an abstract socket name for each aligned group of ports, which keeps the block leased even
/// if the table file is removed. Returns `None` if any of the names is taken already.
fn try_bind_socket_names(block: Block) -> io::Result<Option<Vec<File>>> {
    let mut sockets = Vec::new();
    for group_start in block.ports().step_by(ALIGNMENT.into()) {
        let Some(socket) = socket_names::try_bind(&format!("ports/{group_start}"))? else {
            return Ok(None);
        };
        sockets.push(socket);
    }
    Ok(Some(sockets))
}

fn is_free(port: u16, time_wait: TimeWait) -> bool {
    if bind_briefly((Ipv4Addr::UNSPECIFIED, port).into(), time_wait).is_err() {
        return false;
    }
    // On a machine without IPv6 this fails with other errors, which do not make the port busy.
    bind_briefly((Ipv6Addr::UNSPECIFIED, port).into(), time_wait) != Err(Errno::ADDRINUSE)
}

/// Binds a socket and closes it again. The socket never listens, so nothing can connect to it.
fn bind_briefly(address: SocketAddr, time_wait: TimeWait) -> rustix::io::Result<()> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    };
    let socket = tcp_socket(family)?;
    sockopt::set_socket_reuseaddr(&socket, time_wait == TimeWait::Accept)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, true)?;
    }
    bind(&socket, &address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_stay_out_of_the_ephemeral_range() {
        for (count, ephemeral) in [
            (1, 32_768..=60_999),
            (17, 15_000..=50_000),
            (MAX_BLOCK_SIZE, 32_768..=60_999),
        ] {
            let blocks = candidate_blocks(count, &ephemeral);
            assert!(!blocks.is_empty());
            for block in blocks {
                assert_eq!(block.first % ALIGNMENT, 0);
                assert!(!ephemeral.contains(&block.first));
                assert!(!ephemeral.contains(&block.last()));
            }
        }
    }

    #[test]
    fn the_ephemeral_range_is_used_if_it_leaves_no_room() {
        assert!(!candidate_blocks(16, &(1024..=65_535)).is_empty());
    }

    #[test]
    fn a_port_in_use_is_not_free() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        assert!(!is_free(port, TimeWait::Refuse));
        assert!(!is_free(port, TimeWait::Accept));
    }

    #[test]
    fn a_block_stays_leased_while_a_handle_lives() {
        let ports = Ports::lease(40).unwrap();
        let last_port = Block {
            first: ports.first_port() + 39,
            count: 1,
        };
        let lease_handle = ports.lease_handle();
        drop(ports);

        let folder = LockFolder::open("ports").unwrap();
        assert!(try_lock_in_table(&folder, last_port).unwrap().is_none());
        drop(lease_handle);
    }
}
