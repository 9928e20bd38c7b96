//! Starts this binary again as a helper process, such as a keeper, and passes file descriptors to it.

use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};

/// This binary as a helper, even if its file has been replaced since. A session of its own keeps it out of reach
/// of the terminal and of signals to our group.
pub fn helper(mode: &str, inherited: Vec<RawFd>) -> Command {
    let mut command = Command::new(crate::host::binary::FOR_CHILDREN);
    command.arg0("ci-run").arg(mode);
    // SAFETY: only system calls run between fork and exec, and callers keep the descriptors open across `spawn`.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            Ok(inherited
                .iter()
                .try_for_each(|&fd| fcntl_setfd(BorrowedFd::borrow_raw(fd), FdFlags::empty()))?)
        });
    }
    command
}

/// Takes over a descriptor that `helper` passed on, and keeps it from children.
pub fn adopt(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call fails on a closed descriptor, and a helper adopts each open one once.
    unsafe {
        checked(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

pub fn checked(returned: libc::c_int) -> io::Result<libc::c_int> {
    if returned < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(returned)
    }
}
