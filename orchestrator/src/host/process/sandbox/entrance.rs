//! Moves a keeper into a sandbox's namespaces.

use std::io;
use std::os::fd::{AsFd, RawFd};

use rustix::process::{Pid, WaitOptions, waitpid};
use rustix::thread::move_into_link_name_space;
use serde::{Deserialize, Serialize};

use crate::host::process::helper::take_inherited_fd;
use crate::host::syscall::check_errno;

/// Without `close_range`, only this many descriptors are closed. The limit can be in the billions.
const MAX_DESCRIPTORS_TO_CLOSE: i32 = 1 << 16;

/// The information that a keeper needs in order to join a sandbox.
#[derive(Serialize, Deserialize)]
pub struct Entrance {
    /// The descriptors of the namespaces, in the order in which they must be entered.
    pub(super) namespaces: Vec<RawFd>,
    #[serde(rename = "pid")]
    pub(super) has_pid_namespace: bool,
}

impl Entrance {
    /// The descriptors that the keeper must inherit.
    pub fn descriptors(&self) -> &[RawFd] {
        &self.namespaces
    }

    /// Joins the namespaces. With a PID namespace this forks, and returns only in the child.
    pub fn enter(&self) -> io::Result<()> {
        for &fd in &self.namespaces {
            let namespace = take_inherited_fd(fd)?;
            move_into_link_name_space(namespace.as_fd(), None)?;
        }
        // A subreaper adopts only orphans of its own PID namespace, so the keeper must be inside.
        if self.has_pid_namespace {
            continue_as_child()?;
        }
        Ok(())
    }
}

/// Forks, and returns only in the child. A process cannot move into a PID namespace itself: only
/// its new children are created there.
///
/// The parent stays outside, waits for the child, and exits as the child did. The calling process
/// must have a single thread.
pub fn continue_as_child() -> io::Result<()> {
    // SAFETY: helper processes have one thread.
    let forked = check_errno(unsafe { libc::fork() })?;
    // `fork` returns 0 in the child, which is no valid `Pid`.
    let Some(child) = Pid::from_raw(forked) else {
        return Ok(());
    };
    // The parent's copies must not keep sockets, pipes or leases open after the child closes them.
    // SAFETY: the parent never returns to the code that owns the descriptors.
    unsafe { close_all_descriptors() };
    wait_and_exit_like(child)
}

/// # Safety
///
/// No descriptor that is open now may be used or closed afterwards.
unsafe fn close_all_descriptors() {
    // SAFETY: the caller has given up all descriptors.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) >= 0 {
            return;
        }
        // Linux before 5.9 has no `close_range`.
        for fd in 0..libc::getdtablesize().min(MAX_DESCRIPTORS_TO_CLOSE) {
            libc::close(fd);
        }
    }
}

/// Exits with the child's exit code, or dies of SIGKILL if any signal killed the child.
fn wait_and_exit_like(child: Pid) -> ! {
    let mut exit_code = 1;
    if let Ok(Some((_, status))) = waitpid(Some(child), WaitOptions::empty()) {
        if status.signaled() {
            // SAFETY: SIGKILL runs no code in this process.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        exit_code = status.exit_status().unwrap_or(1);
    }
    // SAFETY: `_exit` runs no destructor or exit handler that could use a closed descriptor.
    unsafe { libc::_exit(exit_code) }
}
