//! Runs the process of one test, and finds out how it ended and what it left behind.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, wait};

use super::output::OutputForwarder;
pub use super::timer::{TimeLimit, Timer};

/// How often to check whether the test has exited. EOF does not always tell, because another
/// process may hold the test's output open.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The first pause after EOF. A process usually exits just after it closes its output, so the
/// pauses start this short, and double up to [`POLL_INTERVAL`].
const FIRST_PAUSE: Duration = Duration::from_micros(20);
/// How long a test's children may outlive it before they count as left behind.
const LEAK_DELAY: Duration = Duration::from_millis(100);

/// How a test's process ended.
pub struct ChildEnd {
    pub status: ExitStatus,
    pub duration: Duration,
    /// Whether processes that the test started were still running after it.
    pub left_processes: bool,
    /// Whether the process was signalled because [`Limits::time`] had passed.
    pub timed_out: bool,
    /// Whether the output was still open at the end of [`Limits::open_output`].
    pub left_output_open: bool,
}

/// The limits for one test's process. By default there are none.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// How long the process may run. With a limit, the command must start its own process group.
    pub time: Option<TimeLimit>,
    /// How long to wait, after the process has exited, for its children to close its output.
    pub open_output: Option<Duration>,
}

/// A command that runs `program` under the suite's wrapper, if there is one.
pub fn wrapped_command(wrapper: &[String], program: impl AsRef<OsStr>) -> io::Result<Command> {
    let Some((wrapper_program, wrapper_args)) = wrapper.split_first() else {
        return Ok(Command::new(program));
    };
    // A wrapper's path is relative to the suite's root, which is the worker's current folder. The
    // test may run in another folder.
    let mut command = if wrapper_program.contains('/') {
        Command::new(std::path::absolute(wrapper_program)?)
    } else {
        Command::new(wrapper_program)
    };
    command.args(wrapper_args).arg(program);
    Ok(command)
}

/// Runs the command until it exits. Its stdout and stderr are forwarded to the worker's stderr, and
/// `on_line` is called with each of their lines.
pub fn run(
    mut command: Command,
    limits: Limits,
    on_line: impl FnMut(&str),
) -> io::Result<ChildEnd> {
    let began = Instant::now();
    let (pipe, writer) = io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    let pid = Pid::from_child(&command.spawn()?);
    // The command owns this process's copies of the write end, which would prevent EOF.
    drop(command);

    let mut timer = Timer::new(pid, limits.time);
    let mut output = OutputForwarder::new(pipe, on_line);
    let status = wait_for_exit(pid, limits, &mut timer, &mut output)?;
    let elapsed = began.elapsed();

    let mut left_output_open = false;
    if let Some(timeout) = limits.open_output {
        output.forward_until_closed(timeout)?;
        left_output_open = output.is_open();
    }
    let left_processes = has_children_after(LEAK_DELAY)?;
    output.finish()?;
    Ok(ChildEnd {
        status,
        duration: elapsed,
        left_processes,
        timed_out: timer.expired,
        left_output_open,
    })
}

/// Forwards the output and enforces the time limit, until the process has exited and is reaped.
fn wait_for_exit(
    pid: Pid,
    limits: Limits,
    timer: &mut Timer,
    output: &mut OutputForwarder<impl FnMut(&str)>,
) -> io::Result<ExitStatus> {
    let has_time_limit = limits.time.is_some();
    let mut pause = FIRST_PAUSE;
    loop {
        let until_next_signal = timer.enforce();
        if output.is_open() {
            output.wait_and_forward(POLL_INTERVAL.min(until_next_signal))?;
        } else if has_time_limit {
            std::thread::sleep(pause.min(until_next_signal));
            pause = POLL_INTERVAL.min(pause * 2);
        }

        // A blocking wait would let the pipe fill up, or let the time limit pass unnoticed.
        let options = if output.is_open() || has_time_limit {
            WaitOptions::NOHANG
        } else {
            WaitOptions::empty()
        };
        // This reaps any child, because the test may be waiting for an orphan's pid to disappear.
        if let Some((reaped_pid, status)) = retry_on_intr(|| wait(options))?
            && reaped_pid == pid
        {
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
    }
}

/// Reaps the worker's children as they exit, and returns whether any is left after `timeout`.
fn has_children_after(timeout: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + timeout;
    loop {
        match wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return Ok(false),
            Err(cause) => return Err(cause.into()),
            Ok(Some(_reaped)) => {}
            Ok(None) if Instant::now() >= deadline => return Ok(true),
            Ok(None) => std::thread::sleep(timeout / 50),
        }
    }
}

/// Says which signal killed a process that has no exit code, as in "killed by SIGSEGV".
pub fn describe_fatal_signal(status: ExitStatus) -> String {
    let number = status.signal().unwrap_or_default();
    match signal_hook::low_level::signal_name(number) {
        Some(name) => format!("killed by {name}"),
        None => format!("killed by signal {number}"),
    }
}
