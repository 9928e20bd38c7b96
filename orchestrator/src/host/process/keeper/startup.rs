//! The keeper's entry point, which sets up the keeper process and starts the tree's leader.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::protocol::{Launch, Report};
use super::supervisor::Supervisor;
use crate::host::process::exit::Exit;
use crate::host::process::helper::take_inherited_fd;
use crate::host::process::open_files;
use crate::host::process::trace::Tracer;
use crate::host::syscall::{self, check_errno};

/// The first argument that makes this binary a keeper.
pub const MODE: &str = "__keeper";
/// The name under which a keeper appears in `/proc` and in `ps`.
pub const PROCESS_NAME: &CStr = c"ci-run-keeper";
/// The number under which the leader finds [`Launch::control`].
const CONTROL_FD: RawFd = 3;

/// Runs the keeper. The only argument is the descriptor of a file that holds a [`Launch`].
pub fn main(args: &[String]) -> io::Result<()> {
    let launch = read_launch(args)?;
    let _ = rustix::thread::set_name(PROCESS_NAME);
    launch.tree_id.apply_to_this_process();

    // A test that signals its whole process group must not kill the keeper.
    block_all_signals()?;
    let child_exits = open_sigchld_descriptor()?;

    let socket = UnixStream::from(take_inherited_fd(launch.socket)?);
    let control = launch.control.map(take_inherited_fd).transpose()?;
    let _open_until_exit = launch
        .keep_open
        .iter()
        .map(|&fd| take_inherited_fd(fd))
        .collect::<io::Result<Vec<OwnedFd>>>()?;

    let mut supervisor = Supervisor::new(socket, child_exits, launch.grace);
    // A tree whose trace cannot be written still runs. ci-run then finds the trace incomplete.
    let trace = launch.trace.as_ref();
    let tracer = trace.and_then(|path| Tracer::new(path.as_ref()).ok());
    match start_leader(&launch, control, tracer.as_ref()) {
        Ok(leader_pid) => supervisor.run_until_tree_is_gone(leader_pid),
        Err(cause) => {
            let exit = Exit::NotStarted(cause.to_string());
            supervisor.send(&Report::LeaderEnded(exit));
        }
    }
    if let Some(tracer) = tracer {
        let _ = tracer.finish();
    }
    // ci-run removes the entry too, but may be dead by now.
    let _ = std::fs::remove_file(&launch.ledger_entry);
    supervisor.report_tree_gone();
    Ok(())
}

fn read_launch(args: &[String]) -> io::Result<Launch> {
    let Some(fd) = args.first().and_then(|arg| arg.parse().ok()) else {
        return Err(io::Error::other("only ci-run starts this"));
    };
    let json = io::read_to_string(File::from(take_inherited_fd(fd)?))?;
    Ok(serde_json::from_str(&json)?)
}

fn block_all_signals() -> io::Result<()> {
    // If SIGCHLD were inherited as ignored, the kernel would discard the leader's exit status.
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };

    let mut all_signals = empty_signal_set();
    // SAFETY: the set is valid to write.
    unsafe { libc::sigfillset(&mut all_signals) };
    set_blocked_signals(&all_signals)
}

/// A descriptor that becomes readable when a child exits. SIGCHLD must be blocked already.
fn open_sigchld_descriptor() -> io::Result<File> {
    let mut signals = empty_signal_set();
    // SAFETY: the set is initialised.
    let fd = check_errno(unsafe {
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        libc::signalfd(-1, &signals, libc::SFD_NONBLOCK)
    })?;
    Ok(File::from(take_inherited_fd(fd)?))
}

/// Enters the sandbox, if there is one, and starts the command. Returns the leader's pid.
///
/// The keeper's copy of `control` is closed on return, so that the other end sees EOF when the
/// tree closes its copy.
fn start_leader(
    launch: &Launch,
    control: Option<OwnedFd>,
    tracer: Option<&Tracer>,
) -> io::Result<i32> {
    if let Some(entrance) = &launch.sandbox {
        entrance.enter()?;
    }
    // This comes second, because entering a sandbox may fork, and a child is not a subreaper.
    syscall::become_subreaper()?;

    let Some((program, args)) = launch.argv.split_first() else {
        return Err(io::Error::other("the command is empty"));
    };
    std::env::set_current_dir(&launch.cwd)
        .map_err(|cause| io::Error::other(format!("folder {}: {cause}", launch.cwd.display())))?;

    // `spawn` opens a pipe on which the child reports a failed exec. If that pipe were CONTROL_FD,
    // the child's `dup2` would replace it. This file takes the lowest free number, to prevent that.
    let _placeholder = File::open("/dev/null")?;

    let control_fd = control.as_ref().map(AsRawFd::as_raw_fd);
    let open_files_limit = launch.open_files;
    let mut command = Command::new(program);
    command.args(args).envs(launch.env.iter().cloned());
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || prepare_leader(control_fd, open_files_limit));
    }
    let spawned = match tracer {
        Some(tracer) => tracer.spawn(command, launch.traces_connections),
        None => command.spawn(),
    };
    let leader =
        spawned.map_err(|cause| io::Error::other(format!("{}: {cause}", program.display())))?;
    Ok(leader.id() as i32)
}

/// Runs in the leader, between fork and exec.
fn prepare_leader(control_fd: Option<RawFd>, open_files_limit: Option<u64>) -> io::Result<()> {
    if let Some(control_fd) = control_fd {
        // SAFETY: `control_fd` is open, and the leader needs nothing else that is at CONTROL_FD.
        unsafe {
            check_errno(libc::dup2(control_fd, CONTROL_FD))?;
            // `dup2` leaves close-on-exec set if the two numbers are the same.
            check_errno(libc::fcntl(CONTROL_FD, libc::F_SETFD, 0))?;
        }
    }
    open_files::restore_limit(open_files_limit)?;

    // `nohup` and a shell's `&` make signals ignored, and the leader would inherit that.
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: no handler is installed. The call fails harmlessly for SIGKILL and the like.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // The leader would also inherit the keeper's mask, and never receive SIGTERM.
    set_blocked_signals(&empty_signal_set())
}

fn empty_signal_set() -> libc::sigset_t {
    // SAFETY: a signal set is an array of integers, so all zeros is a valid value.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        signals
    }
}

fn set_blocked_signals(signals: &libc::sigset_t) -> io::Result<()> {
    // SAFETY: the call only reads the set, and accepts a null pointer for the old mask.
    check_errno(unsafe { libc::sigprocmask(libc::SIG_SETMASK, signals, std::ptr::null_mut()) })?;
    Ok(())
}
