//! The helper process that creates a sandbox's namespaces and keeps them alive.
//!
//! Its stdin is a socket to ci-run. When the namespaces are ready, it sends one byte: 1 if it had
//! to create a user namespace too, and otherwise 0. From then on, it answers each byte that it
//! receives with a new TCP socket. It exits when the other end is closed.

use std::fs;
use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::net::{AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{getegid, geteuid};

use super::entrance::continue_as_child;
use crate::host::process::helper::take_inherited_fd;
use crate::host::syscall::{check_errno, tcp_socket};

/// The first argument that makes this binary a sandbox's helper.
pub const MODE: &str = "__sandbox";

/// Which namespaces a sandbox has.
#[derive(Clone, Copy, Debug)]
pub struct Isolation {
    pub network: bool,
    pub pid: bool,
}

impl Isolation {
    /// The helper's arguments, which are also the values of `isolate:` in the project file.
    pub fn to_args(self) -> Vec<&'static str> {
        let mut args = Vec::new();
        if self.network {
            args.push("network");
        }
        if self.pid {
            args.push("pid");
        }
        args
    }

    fn from_args(args: &[String]) -> Self {
        Self {
            network: args.iter().any(|arg| arg == "network"),
            pid: args.iter().any(|arg| arg == "pid"),
        }
    }

    fn unshare_flags(self) -> libc::c_int {
        let mut flags = 0;
        if self.network {
            flags |= libc::CLONE_NEWNET;
        }
        if self.pid {
            // A PID namespace needs its own /proc, and therefore its own mounts.
            flags |= libc::CLONE_NEWPID | libc::CLONE_NEWNS;
        }
        flags
    }
}

/// Runs the helper. The arguments are those of [`Isolation::to_args`].
pub fn main(args: &[String]) -> io::Result<()> {
    let _ = rustix::thread::set_name(c"ci-run-sandbox");
    let isolation = Isolation::from_args(args);
    let mut connection = UnixStream::from(take_inherited_fd(libc::STDIN_FILENO)?);

    let has_user_namespace = with_context("unshare", create_namespaces(isolation))?;
    if isolation.network {
        with_context("bringing up loopback", bring_up_loopback())?;
    }
    if isolation.pid {
        continue_as_child()?;
        with_context("mounting /proc", mount_proc())?;
        // This process is now init, and inherits orphans. Ignoring SIGCHLD makes the kernel reap
        // them.
        // SAFETY: no handler is installed.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    }
    connection.write_all(&[u8::from(has_user_namespace)])?;

    let mut request = [0];
    while connection.read_exact(&mut request).is_ok() {
        let socket = tcp_socket(AddressFamily::INET)?;
        send_descriptor(&connection, socket.as_fd())?;
    }
    Ok(())
}

/// Adds the name of the step to its error, which ci-run shows to the user.
fn with_context<T>(step: &str, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|cause| io::Error::other(format!("{step}: {cause}")))
}

/// Moves this process into new namespaces. Returns whether that took a user namespace too, as it
/// does for a user without privileges. The user and group ids stay the same in it.
fn create_namespaces(isolation: Isolation) -> io::Result<bool> {
    // The ids must be read first: in a new user namespace they are `nobody` until they are mapped.
    let user = geteuid().as_raw();
    let group = getegid().as_raw();

    let flags = isolation.unshare_flags();
    if unshare(flags).is_ok() {
        return Ok(false);
    }
    unshare(flags | libc::CLONE_NEWUSER)?;
    // The kernel refuses an unprivileged write to `gid_map` until `setgroups` is denied.
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    Ok(true)
}

fn unshare(namespace_flags: libc::c_int) -> io::Result<()> {
    // SAFETY: the flags for namespaces affect neither memory nor descriptors.
    check_errno(unsafe { libc::unshare(namespace_flags) })?;
    Ok(())
}

/// In a new network namespace, the loopback interface is down.
fn bring_up_loopback() -> io::Result<()> {
    let socket = tcp_socket(AddressFamily::INET)?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    let name = b"lo".map(|byte| byte as libc::c_char);
    request.ifr_name[..name.len()].copy_from_slice(&name);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: the socket is open, and the call only reads `request`.
    check_errno(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    Ok(())
}

/// Mounts a `/proc` that shows the processes of the new PID namespace.
fn mount_proc() -> io::Result<()> {
    // Without this, the new mount would propagate outwards, and cover the machine's own /proc.
    let receive_only = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    mount_change("/", receive_only)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", "/proc", "proc", flags, None)?;
    Ok(())
}

/// Sends the descriptor with one byte, because a stream socket cannot carry it without data.
fn send_descriptor(connection: &UnixStream, descriptor: BorrowedFd) -> io::Result<()> {
    let descriptors = [descriptor];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    let data = [IoSlice::new(&[0])];
    sendmsg(connection, &data, &mut ancillary, SendFlags::NOSIGNAL)?;
    Ok(())
}
