//! Blocks of ports, leased across the machine. Asking the kernel for a free port would not do: nothing stops it from
//! handing the same one out again before the server has bound it.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with, sockopt};

use crate::error::{Error, Result};
use crate::host::locks::beacon;
use crate::host::locks::folder::{Folder, Hold};
use crate::host::random;

/// Blocks start on a multiple of this.
const SLOT: u16 = 16;
const MOST: u16 = 4096;
/// Clear of the usual fixed ports: 8000 and the like below, torch's 29400 and 29500, SGLang's 30000, node ports.
const RANGES: [RangeInclusive<u16>; 2] = [10_240..=29_183, 32_768..=65_535];

pub struct Ports {
    low: u16,
    hold: Hold,
}

impl Ports {
    pub fn lease(count: u16) -> Result<Self> {
        if !(1..=MOST).contains(&count) {
            return Err(Error::input(format!(
                "a block of {count} ports cannot be leased: the limits are 1 and {MOST}"
            )));
        }
        let folder = Folder::open("ports")?;
        let mut lows = candidates(count, ephemeral_range());
        // From a random place, so that runs seldom meet and a block rests between leases.
        let first = random::number() as usize % lows.len();
        lows.rotate_left(first);
        // A port with connections in TIME_WAIT serves only those who set SO_REUSEADDR, so it is a second choice.
        for reuse in [false, true] {
            for &low in &lows {
                let high = low + (count - 1);
                if let Some(table) =
                    lock(&folder, low, count).map_err(|cause| folder.fault(cause))?
                    && let Some(mut files) =
                        beacons(low, high).map_err(|cause| folder.fault(cause))?
                    && (low..=high).all(|port| is_free(port, reuse))
                {
                    files.push(table);
                    return Ok(Self {
                        low,
                        hold: Hold::of(files),
                    });
                }
            }
        }
        Err(Error::Machine(format!("no block of {count} ports is free")))
    }

    pub fn low(&self) -> u16 {
        self.low
    }

    pub fn hold(&self) -> Hold {
        self.hold.clone()
    }
}

fn ephemeral_range() -> RangeInclusive<u16> {
    let text =
        std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    match text
        .split_whitespace()
        .flat_map(str::parse)
        .collect::<Vec<u16>>()[..]
    {
        [low, high] => low..=high,
        _ => 32_768..=60_999,
    }
}

/// Where a block may start: outside the range of outgoing connections, unless that leaves no room.
fn candidates(count: u16, ephemeral: RangeInclusive<u16>) -> Vec<u16> {
    let all = RANGES
        .iter()
        .flat_map(|range| (*range.start()..=range.end() - (count - 1)).step_by(SLOT.into()));
    let outside = |low: &u16| low + (count - 1) < *ephemeral.start() || low > ephemeral.end();
    let lows: Vec<u16> = all.clone().filter(outside).collect();
    if lows.len() < 64 { all.collect() } else { lows }
}

/// Locks a byte of the table for each port, so that a block of any size costs one descriptor. As with `flock`, the
/// lock lasts until every copy of that is closed.
fn lock(folder: &Folder, low: u16, count: u16) -> io::Result<Option<File>> {
    let table = folder.permanent("table", true)?;
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    let block = libc::flock {
        l_type,
        l_whence,
        l_start: low.into(),
        l_len: count.into(),
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and the call only reads `block`.
    match crate::host::process::helper::checked(unsafe {
        libc::fcntl(table.as_raw_fd(), libc::F_OFD_SETLK, &block)
    }) {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(None),
        locked => locked.map(|_| Some(table)),
    }
}

/// Keeps the block ours even if the table is removed.
fn beacons(low: u16, high: u16) -> io::Result<Option<Vec<File>>> {
    (low..=high)
        .step_by(SLOT.into())
        .map(|slot| beacon::light(&format!("ports/{slot}")))
        .collect()
}

/// Binds without listening, so nothing can connect. A machine without IPv6 fails in other ways, which is fine.
fn is_free(port: u16, reuse: bool) -> bool {
    let try_bind = |family, address: SocketAddr| {
        let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_reuseaddr(&socket, reuse)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, true)?;
        }
        bind(&socket, &address)
    };
    try_bind(AddressFamily::INET, (Ipv4Addr::UNSPECIFIED, port).into()).is_ok()
        && try_bind(AddressFamily::INET6, (Ipv6Addr::UNSPECIFIED, port).into())
            != Err(Errno::ADDRINUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_start_on_a_slot_and_stay_out_of_the_ephemeral_range() {
        for (count, ephemeral) in [
            (1, 32_768..=60_999),
            (17, 15_000..=50_000),
            (MOST, 32_768..=60_999),
        ] {
            let lows = candidates(count, ephemeral.clone());
            assert!(!lows.is_empty());
            for low in lows {
                assert!(
                    low % SLOT == 0
                        && !ephemeral.contains(&low)
                        && !ephemeral.contains(&(low + (count - 1)))
                );
            }
        }
        assert!(!candidates(16, 1024..=65_535).is_empty());
    }

    #[test]
    fn a_port_in_use_is_not_free() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        assert!(!is_free(port, false) && !is_free(port, true));
    }

    #[test]
    fn a_block_stays_leased_while_a_hold_lives() {
        let ports = Ports::lease(40).unwrap();
        let (last, hold) = (ports.low() + 39, ports.hold());
        drop(ports);
        assert!(
            lock(&Folder::open("ports").unwrap(), last, 1)
                .unwrap()
                .is_none()
        );
        drop(hold);
    }
}
