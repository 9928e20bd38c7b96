//! Thin wrappers for system calls that several files make. None of them allocates or takes a lock,
//! so all are safe between fork and exec.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{Resource, Rlimit, getpid, getrlimit, set_child_subreaper, setrlimit};

/// Turns the negative return value of a failed libc call into the error in `errno`.
pub fn check_errno(returned: libc::c_int) -> io::Result<libc::c_int> {
    if returned < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(returned)
    }
}

/// Makes this process, instead of init, the new parent of any descendant whose parent exits.
pub fn become_subreaper() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Sets a soft resource limit, and keeps the hard limit. `None` means unlimited.
pub fn set_soft_limit(resource: Resource, soft_limit: Option<u64>) -> io::Result<()> {
    let limits = Rlimit {
        current: soft_limit,
        maximum: getrlimit(resource).maximum,
    };
    Ok(setrlimit(resource, limits)?)
}

/// A new TCP socket in this process's network namespace. Children do not inherit it.
pub fn tcp_socket(family: AddressFamily) -> rustix::io::Result<OwnedFd> {
    socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)
}
