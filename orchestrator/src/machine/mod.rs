//! What a run owns on this machine: process trees, servers, namespaces, ports and GPUs.

pub mod artifact_names;
mod backoff;
mod beacon;
pub mod endpoint;
pub mod foreground;
pub mod gpu;
mod keeper;
mod ledger;
mod locks;
pub mod log;
pub mod open_files;
pub mod ports;
mod processes;
mod readiness;
pub mod recorder;
pub mod sandbox;
mod scratch;
pub mod server;
pub mod tree;

use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use rustix::io::{FdFlags, fcntl_setfd};

pub use ledger::sweep;
pub use locks::Hold;
pub use processes::{Moment, Process};
pub use scratch::Scratch;

/// Runs the helper that the first argument names, if it names one. Call it before anything starts a thread.
pub fn internal_main() -> Option<ExitCode> {
    let mut args = std::env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into_owned());
    let helper = match args.next()?.as_str() {
        keeper::MODE => keeper::main,
        sandbox::MODE => sandbox::main,
        gpu::CUDA_MODE => gpu::cuda_main,
        gpu::self_test::HOLDER_MODE => gpu::self_test::holder_main,
        _ => return None,
    };
    Some(match helper(&args.collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("{cause}");
            ExitCode::FAILURE
        }
    })
}

/// This binary as a helper, even if its file has been replaced since. A session of its own keeps it out of reach
/// of the terminal and of signals to our group.
fn helper(mode: &str, inherited: Vec<RawFd>) -> Command {
    let mut command = Command::new(crate::binary::FOR_CHILDREN);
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
fn adopt(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call fails on a closed descriptor, and a helper adopts each open one once.
    unsafe {
        checked(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

fn checked(returned: libc::c_int) -> io::Result<libc::c_int> {
    if returned < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(returned)
    }
}

/// Differs between calls and between processes.
fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}
