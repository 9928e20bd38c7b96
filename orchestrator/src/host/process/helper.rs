//! Starts this binary again as a helper process, such as a keeper, and passes descriptors to it.

use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};

use crate::host::binary;
use crate::host::syscall::check_errno;

/// A command that runs this binary in a helper mode, even if its file has been replaced.
///
/// The helper gets a session of its own, so that Ctrl-C and other signals to ci-run's process group
/// do not reach it. The caller must keep `inherited_fds` open until `spawn` returns.
pub fn helper_command(mode: &str, inherited_fds: Vec<RawFd>) -> Command {
    let mut command = Command::new(binary::FOR_CHILDREN);
    command.arg0("ci-run").arg(mode);
    // SAFETY: only system calls run between fork and exec, and the descriptors are still open.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            // Close-on-exec is cleared only after the fork. Before it, a process that another
            // thread starts at the same time would inherit the descriptors too.
            for &fd in &inherited_fds {
                fcntl_setfd(BorrowedFd::borrow_raw(fd), FdFlags::empty())?;
            }
            Ok(())
        });
    }
    command
}

/// Takes ownership of a descriptor in a helper, and sets close-on-exec so that the helper's
/// children do not inherit it. Call this at most once for each descriptor.
pub fn take_inherited_fd(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: `fcntl` fails if the descriptor is closed, and nothing else owns an open one.
    unsafe {
        check_errno(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}
