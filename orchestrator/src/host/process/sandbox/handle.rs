//! ci-run's side of a sandbox: starts the helper process, and holds the namespaces open.

use std::fs::File;
use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::entrance::Entrance;
use super::helper_process::{Isolation, MODE};
use crate::error::{Error, OrMachineFault, Result};
use crate::host::mutex;
use crate::host::process::helper::helper_command;

const HOW_TO_ALLOW_NAMESPACES: &str = "Allow unprivileged user namespaces: \
    sysctl user.max_user_namespaces=15000, and kernel.unprivileged_userns_clone=1 (Debian) or \
    kernel.apparmor_restrict_unprivileged_userns=0 (Ubuntu). In Docker, add --cap-add SYS_ADMIN \
    --cap-add NET_ADMIN --security-opt apparmor=unconfined --security-opt systempaths=unconfined. \
    Or remove `isolate` from the suite";

/// A set of namespaces in which process trees can be started.
pub struct Sandbox {
    /// The connection to the helper, which exits when every copy of this descriptor is closed. The
    /// lock keeps each request for a socket together with its reply.
    connection: Mutex<UnixStream>,
    /// The namespaces, in the order in which they must be entered.
    namespaces: Vec<File>,
    has_pid_namespace: bool,
}

impl Sandbox {
    /// Creates a network namespace, a PID namespace, or both.
    pub fn new(isolation: Isolation) -> Result<Arc<Self>> {
        let (mut connection, helper_end) =
            UnixStream::pair().or_machine_fault(|| "make a socket")?;
        let mut helper =
            start_helper(isolation, helper_end).or_machine_fault(|| "start a process")?;

        let mut ready_message = [0];
        if connection.read_exact(&mut ready_message).is_err() {
            return Err(namespaces_refused(isolation, helper));
        }
        let has_user_namespace = ready_message == [1];
        tracing::debug!(
            helper = helper.id(),
            ?isolation,
            has_user_namespace,
            "created a sandbox"
        );

        // The namespaces are opened before the helper can be reaped, while its pid is still its
        // own. An error is returned only once the thread runs, so that no zombie is left.
        let namespaces = open_namespaces(&helper, isolation, has_user_namespace);
        std::thread::Builder::new()
            .spawn(move || helper.wait())
            .or_machine_fault(|| "start a thread")?;
        Ok(Arc::new(Self {
            connection: Mutex::new(connection),
            namespaces: namespaces.or_machine_fault(|| "open a namespace")?,
            has_pid_namespace: isolation.pid,
        }))
    }

    pub fn has_pid_namespace(&self) -> bool {
        self.has_pid_namespace
    }

    /// The descriptor that a keeper holds open, so that the sandbox outlives a killed ci-run until
    /// the keeper's tree has cleaned up.
    pub fn keep_alive_descriptor(&self) -> RawFd {
        mutex::lock(&self.connection).as_raw_fd()
    }

    pub fn entrance(&self) -> Entrance {
        Entrance {
            namespaces: self.namespaces.iter().map(AsRawFd::as_raw_fd).collect(),
            has_pid_namespace: self.has_pid_namespace,
        }
    }

    /// A new TCP socket inside the sandbox. The helper creates it, because ci-run has threads and
    /// therefore cannot enter a user namespace.
    pub fn tcp_socket(&self) -> io::Result<OwnedFd> {
        let mut connection = mutex::lock(&self.connection);
        connection.write_all(&[0])?;
        receive_descriptor(&connection)?.ok_or_else(|| io::Error::other("the sandbox is gone"))
    }
}

/// This closes ci-run's copy of `helper_end`, so that a read sees EOF if the helper fails.
fn start_helper(isolation: Isolation, helper_end: UnixStream) -> io::Result<Child> {
    helper_command(MODE, Vec::new())
        .args(isolation.to_args())
        .stdin(OwnedFd::from(helper_end))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
}

/// The error for a helper that exited before it was ready. The cause is on its stderr.
fn namespaces_refused(isolation: Isolation, helper: Child) -> Error {
    let stderr = match helper.wait_with_output() {
        Ok(output) => output.stderr,
        Err(_) => Vec::new(),
    };
    let stderr = String::from_utf8_lossy(&stderr);
    let cause = stderr.trim();
    let kinds = isolation.to_args().join(", ");
    Error::Machine(format!(
        "the kernel refused `isolate: [{kinds}]`: {cause}. {HOW_TO_ALLOW_NAMESPACES}"
    ))
}

fn open_namespaces(
    helper: &Child,
    isolation: Isolation,
    has_user_namespace: bool,
) -> io::Result<Vec<File>> {
    let mut names = Vec::new();
    // The user namespace comes first, because entering it gives the right to enter the others.
    if has_user_namespace {
        names.push("user");
    }
    if isolation.network {
        names.push("net");
    }
    if isolation.pid {
        names.push("mnt");
        // The process that ci-run started stays outside the PID namespace. Its child is inside.
        names.push("pid_for_children");
    }
    names
        .into_iter()
        .map(|name| File::open(format!("/proc/{}/ns/{name}", helper.id())))
        .collect()
}

/// Receives one byte, and returns the descriptor that was sent with it, if any.
fn receive_descriptor(connection: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut byte = [0];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        let mut data = [IoSliceMut::new(&mut byte)];
        recvmsg(
            connection,
            &mut data,
            &mut ancillary,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    let descriptor = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok(descriptor)
}
