//! Runs one test's process, passing its output on and reading it on the way.

use std::ffi::OsStr;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};

use crate::host::clock::Stopwatch;

/// The most of one line that is looked at. All of it is passed on.
const LINE_LIMIT: usize = 1000;

/// How often to look for the test's end while something else holds its output open.
const TICK: Duration = Duration::from_millis(50);

/// How long a test's own children may take to follow it out.
const STRAGGLERS: Duration = Duration::from_millis(100);

pub struct Ended {
    pub status: ExitStatus,
    pub took: Duration,
    pub left_processes: bool,
    /// It ran into [`Limits::time`].
    pub timed_out: bool,
    /// Its output was still open at the end of [`Limits::open_output`].
    pub left_output_open: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// Only for a process that leads a process group.
    pub time: Option<Limit>,
    /// How long to wait, after the process has ended, for its children to close its output.
    pub open_output: Option<Duration>,
}

/// A process group gets SIGTERM after so long, and SIGKILL after the grace.
#[derive(Clone, Copy)]
pub struct Limit {
    pub after: Duration,
    pub grace: Duration,
}

/// Holds a process group to a [`Limit`].
pub struct Timer {
    leader: Pid,
    began: Stopwatch,
    limit: Option<Limit>,
    pub expired: bool,
}

impl Timer {
    pub fn new(leader: Pid, limit: Option<Limit>) -> Self {
        Self {
            leader,
            began: Stopwatch::start(),
            limit,
            expired: false,
        }
    }

    /// Sends the signal that is due, if any. Returns the time until the next one. The leader must not be reaped yet.
    pub fn enforce(&mut self) -> Duration {
        let Some(Limit { after, grace }) = self.limit else {
            return Duration::MAX;
        };
        let due = if self.expired {
            after.saturating_add(grace)
        } else {
            after
        };
        let left = due.saturating_sub(self.began.elapsed());
        if !left.is_zero() {
            return left;
        }
        let is_final = self.expired || grace.is_zero();
        // This fails only if the group has just ended, or is another user's, as under sudo.
        kill_process_group(
            self.leader,
            if is_final { Signal::KILL } else { Signal::TERM },
        )
        .ok();
        self.expired = true;
        if is_final {
            self.limit = None;
        }
        grace
    }
}

/// `program` behind the suite's wrapper, which may be named relative to the suite's root.
pub fn wrapped(wrapper: &[String], program: impl AsRef<OsStr>) -> io::Result<Command> {
    let Some((first, rest)) = wrapper.split_first() else {
        return Ok(Command::new(program));
    };
    let mut command = Command::new(if first.contains('/') {
        std::path::absolute(first)?
    } else {
        first.into()
    });
    command.args(rest).arg(program);
    Ok(command)
}

/// Calls `watch` with each line that the process prints to either stream.
pub fn run(mut command: Command, limits: Limits, watch: impl FnMut(&str)) -> io::Result<Ended> {
    let began = Instant::now();
    let (pipe, writer) = io::pipe()?;
    let pid = Pid::from_child(&command.stdout(writer.try_clone()?).stderr(writer).spawn()?);
    drop(command);
    let mut timer = Timer::new(pid, limits.time);
    let mut output = Output {
        pipe,
        is_open: true,
        line: Vec::new(),
        watch,
    };
    let mut pause = Duration::from_micros(20);
    let status = loop {
        let until_signal = timer.enforce();
        if output.is_open {
            output.pass_on_within(TICK.min(until_signal))?;
        } else if limits.time.is_some() {
            // A process usually ends just after its output does, so the first pauses are short.
            std::thread::sleep(pause.min(until_signal));
            pause = TICK.min(pause * 2);
        }
        // Orphans are reaped too: a test may be waiting for one to disappear.
        let may_block = !output.is_open && limits.time.is_none();
        let options = if may_block {
            WaitOptions::empty()
        } else {
            WaitOptions::NOHANG
        };
        match retry_on_intr(|| wait(options))? {
            Some((ended, status)) if ended == pid => break ExitStatus::from_raw(status.as_raw()),
            _ => {}
        }
    };
    let took = began.elapsed();
    let left_output_open = match limits.open_output {
        Some(period) => output.stays_open_for(period)?,
        None => false,
    };
    let left_processes = children_outlive(STRAGGLERS)?;
    output.finish()?;
    Ok(Ended {
        status,
        took,
        left_processes,
        timed_out: timer.expired,
        left_output_open,
    })
}

fn children_outlive(grace: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + grace;
    loop {
        match wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return Ok(false),
            Err(cause) => return Err(cause.into()),
            Ok(Some(_)) => {}
            Ok(None) if Instant::now() >= deadline => return Ok(true),
            Ok(None) => std::thread::sleep(grace / 50),
        }
    }
}

struct Output<W> {
    pipe: PipeReader,
    is_open: bool,
    line: Vec<u8>,
    watch: W,
}

impl<W: FnMut(&str)> Output<W> {
    fn pass_on_within(&mut self, patience: Duration) -> io::Result<()> {
        let patience = Timespec::try_from(patience).map_err(io::Error::other)?;
        if retry_on_intr(|| {
            poll(
                &mut [PollFd::new(&self.pipe, PollFlags::IN)],
                Some(&patience),
            )
        })? > 0
        {
            self.is_open = self.pass_on()? > 0;
        }
        Ok(())
    }

    fn stays_open_for(&mut self, period: Duration) -> io::Result<bool> {
        let began = Instant::now();
        while self.is_open {
            self.pass_on_within(period.saturating_sub(began.elapsed()))?;
            if began.elapsed() >= period {
                break;
            }
        }
        Ok(self.is_open)
    }

    fn pass_on(&mut self) -> io::Result<usize> {
        let mut buffer = [0; 1 << 16];
        let count = self.pipe.read(&mut buffer)?;
        // Standard error, since Rust buffers the other.
        io::stderr().write_all(&buffer[..count])?;
        for piece in buffer[..count].split_inclusive(|&byte| byte == b'\n') {
            self.line
                .extend(piece.iter().take(LINE_LIMIT - self.line.len()));
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        Ok(count)
    }

    fn end_line(&mut self) {
        (self.watch)(String::from_utf8_lossy(&self.line).trim_end());
        self.line.clear();
    }

    /// Takes what is in the pipe now, and no more: a process that was left behind may write for ever.
    fn finish(mut self) -> io::Result<()> {
        let mut waiting = ioctl_fionread(&self.pipe)? as usize;
        while waiting > 0 {
            waiting = waiting.saturating_sub(self.pass_on()?);
        }
        self.end_line();
        Ok(())
    }
}

/// Why a child has no exit code.
pub fn killed(status: ExitStatus) -> String {
    let number = status.signal().unwrap_or_default();
    signal_hook::low_level::signal_name(number)
        .map_or(format!("killed by signal {number}"), |name| {
            format!("killed by {name}")
        })
}
