//! Runs one test's process, passing its output on and reading it on the way.

use std::ffi::OsStr;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread, retry_on_intr};
use rustix::process::{WaitOptions, wait};

/// The most of one line that is looked at. All of it is passed on.
const LINE_LIMIT: usize = 1000;

/// How often to look for the test's end while something else holds its output open.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// How long a test's own children may take to follow it out.
const STRAGGLERS: Duration = Duration::from_millis(100);

pub struct Ended {
    pub status: ExitStatus,
    pub took: Duration,
    pub left_processes: bool,
}

/// `program` behind the suite's wrapper, which may be named relative to the suite's root.
pub fn wrapped(wrapper: &[String], program: impl AsRef<OsStr>) -> io::Result<Command> {
    let Some((first, rest)) = wrapper.split_first() else { return Ok(Command::new(program)) };
    let mut command = Command::new(if first.contains('/') { std::path::absolute(first)? } else { first.into() });
    command.args(rest).arg(program);
    Ok(command)
}

/// Calls `watch` with each line that the process prints to either stream.
pub fn run(mut command: Command, watch: impl FnMut(&str)) -> io::Result<Ended> {
    let began = Instant::now();
    let (pipe, writer) = io::pipe()?;
    let pid = command.stdout(writer.try_clone()?).stderr(writer).spawn()?.id();
    drop(command);
    let mut output = Output { pipe, line: Vec::new(), watch };
    let mut open = true;
    let status = loop {
        if open && retry_on_intr(|| poll(&mut [PollFd::new(&output.pipe, PollFlags::IN)], Some(&TICK)))? > 0 {
            open = output.pass_on()? > 0;
        }
        // Orphans are reaped too: a test may be waiting for one to disappear.
        let options = if open { WaitOptions::NOHANG } else { WaitOptions::empty() };
        match retry_on_intr(|| wait(options))? {
            Some((ended, status)) if ended.as_raw_pid() as u32 == pid => break ExitStatus::from_raw(status.as_raw()),
            _ => {}
        }
    };
    let took = began.elapsed();
    let left_processes = children_outlive(STRAGGLERS)?;
    output.finish()?;
    Ok(Ended { status, took, left_processes })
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
    line: Vec<u8>,
    watch: W,
}

impl<W: FnMut(&str)> Output<W> {
    fn pass_on(&mut self) -> io::Result<usize> {
        let mut buffer = [0; 1 << 16];
        let count = self.pipe.read(&mut buffer)?;
        // Standard error, since Rust buffers the other.
        io::stderr().write_all(&buffer[..count])?;
        for piece in buffer[..count].split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take(LINE_LIMIT - self.line.len()));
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
        .map_or(format!("killed by signal {number}"), |name| format!("killed by {name}"))
}
