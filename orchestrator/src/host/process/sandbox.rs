//! Namespaces that a part's trees share. A helper process makes them and lives as long as the runner or one of
//! the keepers does. It is init of the PID namespace, so its end kills everything inside.

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socket_with,
};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};
use serde::{Deserialize, Serialize};

use super::helper::{adopt, checked};
use crate::error::{Error, OrMachine, Result};

pub const MODE: &str = "__sandbox";
const WHAT_TO_ENABLE: &str = "Allow unprivileged user namespaces: sysctl user.max_user_namespaces=15000, and \
    kernel.unprivileged_userns_clone=1 (Debian) or kernel.apparmor_restrict_unprivileged_userns=0 (Ubuntu). In Docker, \
    add --cap-add SYS_ADMIN --cap-add NET_ADMIN --security-opt apparmor=unconfined --security-opt \
    systempaths=unconfined. Or remove `isolate` from the suite";

pub struct Sandbox {
    /// The helper ends when every copy is closed. Until then it answers each byte with a socket.
    line: Mutex<UnixStream>,
    /// In the order in which they must be entered.
    namespaces: Vec<File>,
    pid: bool,
}

impl Sandbox {
    pub fn new(network: bool, pid: bool) -> Result<Arc<Self>> {
        let kinds: Vec<&str> = [("network", network), ("pid", pid)]
            .iter()
            .filter(|k| k.1)
            .map(|k| k.0)
            .collect();
        let (mut line, theirs) = UnixStream::pair().or_machine(|| "make a socket")?;
        let mut helper = super::helper::helper(MODE, Vec::new())
            .args(&kinds)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .or_machine(|| "start a process")?;
        let mut own_users = [0];
        if line.read_exact(&mut own_users).is_err() {
            let said = helper
                .wait_with_output()
                .map(|output| output.stderr)
                .unwrap_or_default();
            let (kinds, said) = (kinds.join(", "), String::from_utf8_lossy(&said));
            let cause = said.trim();
            return Err(Error::Machine(format!(
                "the kernel refused `isolate: [{kinds}]`: {cause}. {WHAT_TO_ENABLE}"
            )));
        }
        let namespaces: io::Result<Vec<File>> = [
            ("user", own_users == [1]),
            ("net", network),
            ("mnt", pid),
            ("pid_for_children", pid),
        ]
        .iter()
        .filter(|(_, made)| *made)
        .map(|(name, _)| File::open(format!("/proc/{}/ns/{name}", helper.id())))
        .collect();
        std::thread::Builder::new()
            .spawn(move || helper.wait())
            .or_machine(|| "start a thread")?;
        Ok(Arc::new(Self {
            line: Mutex::new(line),
            namespaces: namespaces.or_machine(|| "open a namespace")?,
            pid,
        }))
    }

    pub fn has_own_pids(&self) -> bool {
        self.pid
    }

    pub fn lifeline(&self) -> RawFd {
        self.line
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_raw_fd()
    }

    pub fn entrance(&self) -> Entrance {
        Entrance {
            namespaces: self.namespaces.iter().map(AsRawFd::as_raw_fd).collect(),
            pid: self.pid,
        }
    }

    /// A TCP socket inside. A process with threads cannot enter a user namespace to make one itself.
    pub fn socket(&self) -> io::Result<OwnedFd> {
        let mut line = self.line.lock().unwrap_or_else(PoisonError::into_inner);
        line.write_all(&[0])?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut passed = RecvAncillaryBuffer::new(&mut space);
        rustix::io::retry_on_intr(|| {
            recvmsg(
                &*line,
                &mut [IoSliceMut::new(&mut [0])],
                &mut passed,
                RecvFlags::CMSG_CLOEXEC,
            )
        })?;
        let socket = passed.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        });
        socket.ok_or_else(|| io::Error::other("the sandbox is gone"))
    }
}

/// How a keeper gets in.
#[derive(Serialize, Deserialize)]
pub struct Entrance {
    namespaces: Vec<RawFd>,
    pid: bool,
}

impl Entrance {
    pub fn descriptors(&self) -> &[RawFd] {
        &self.namespaces
    }

    pub fn enter(&self) -> io::Result<()> {
        for &namespace in &self.namespaces {
            rustix::thread::move_into_link_name_space(adopt(namespace)?.as_fd(), None)?;
        }
        // A subreaper adopts only orphans of its own PID namespace, so the keeper itself has to be inside.
        if self.pid {
            continue_as_child()
        } else {
            Ok(())
        }
    }
}

/// Only new children join a PID namespace. The parent stays behind with nothing open, and ends as the child does.
fn continue_as_child() -> io::Result<()> {
    // SAFETY: helpers have one thread, and the parent never returns to the code that owns the descriptors.
    unsafe {
        let Some(child) = Pid::from_raw(checked(libc::fork())?) else {
            return Ok(());
        };
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) < 0 {
            // Linux before 5.9.
            (0..libc::getdtablesize().min(1 << 16)).for_each(|fd| _ = libc::close(fd));
        }
        let status = waitpid(Some(child), WaitOptions::empty())
            .ok()
            .flatten()
            .map(|(_, status)| status);
        if status.is_some_and(|status| status.signaled()) {
            libc::raise(libc::SIGKILL);
        }
        libc::_exit(status.and_then(|status| status.exit_status()).unwrap_or(1))
    }
}

pub fn main(kinds: &[String]) -> io::Result<()> {
    let _ = rustix::thread::set_name(c"ci-run-sandbox");
    let [network, pid] = ["network", "pid"].map(|kind| kinds.iter().any(|wanted| wanted == kind));
    let mut line = UnixStream::from(adopt(0)?);
    let flags = if network { libc::CLONE_NEWNET } else { 0 }
        | if pid {
            libc::CLONE_NEWPID | libc::CLONE_NEWNS
        } else {
            0
        };
    let own_users = step("unshare", unshare(flags))?;
    if network {
        step("bringing up loopback", loopback_up())?;
    }
    if pid {
        continue_as_child()?;
        step("mounting /proc", mount_proc())?;
        // SAFETY: no handler is involved. As init, this has the kernel reap whatever we inherit.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    }
    line.write_all(&[own_users.into()])?;
    while line.read_exact(&mut [0]).is_ok() {
        let socket = tcp_socket()?;
        let (sockets, mut space) = (
            [socket.as_fd()],
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        );
        let mut passed = SendAncillaryBuffer::new(&mut space);
        passed.push(SendAncillaryMessage::ScmRights(&sockets));
        sendmsg(
            &line,
            &[IoSlice::new(&[0])],
            &mut passed,
            SendFlags::NOSIGNAL,
        )?;
    }
    Ok(())
}

fn step<T>(name: &str, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|cause| io::Error::other(format!("{name}: {cause}")))
}

/// Returns whether it took a user namespace, in which we keep our own ids.
fn unshare(flags: libc::c_int) -> io::Result<bool> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // SAFETY: none of these flags touches memory or descriptors.
    let attempt = |flags| checked(unsafe { libc::unshare(flags) });
    if attempt(flags).is_ok() {
        return Ok(false);
    }
    attempt(flags | libc::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    Ok(true)
}

fn loopback_up() -> io::Result<()> {
    let socket = tcp_socket()?;
    // SAFETY: all zeros is a valid `ifreq`, and the call only reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        checked(libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &request,
        ))
        .map(drop)
    }
}

fn mount_proc() -> io::Result<()> {
    // Otherwise the new /proc would spread to the machine.
    mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;
    Ok(mount(
        "proc",
        "/proc",
        "proc",
        MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
        None,
    )?)
}

pub fn tcp_socket() -> io::Result<OwnedFd> {
    Ok(socket_with(
        AddressFamily::INET,
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )?)
}
