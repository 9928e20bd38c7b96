//! Forwards a test process's output to the worker's stderr, and passes each line to a callback.

use std::io::{self, PipeReader, Read, Write};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};

/// The callback gets at most this many bytes of a line. The whole line is still forwarded.
const MAX_LINE_BYTES: usize = 1000;
const READ_BUFFER_BYTES: usize = 1 << 16;

/// The reader of the pipe that a process has as its stdout and stderr.
pub struct OutputForwarder<F> {
    pipe: PipeReader,
    is_open: bool,
    /// The start of the line that has not ended yet.
    current_line: Vec<u8>,
    on_line: F,
}

impl<F: FnMut(&str)> OutputForwarder<F> {
    pub fn new(pipe: PipeReader, on_line: F) -> Self {
        Self {
            pipe,
            is_open: true,
            current_line: Vec::new(),
            on_line,
        }
    }

    /// Whether the pipe may still have a writer, because no read has returned EOF yet.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Waits up to `timeout` for output or EOF, and forwards one chunk if there is any.
    pub fn wait_and_forward(&mut self, timeout: Duration) -> io::Result<()> {
        let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
        let mut watched = [PollFd::new(&self.pipe, PollFlags::IN)];
        let ready_count = retry_on_intr(|| poll(&mut watched, Some(&timeout)))?;
        if ready_count > 0 {
            let byte_count = self.forward_chunk()?;
            self.is_open = byte_count > 0;
        }
        Ok(())
    }

    /// Forwards output until EOF, but for no longer than `timeout`. The pipe is polled at least
    /// once, so that even a timeout of zero notices EOF.
    pub fn forward_until_closed(&mut self, timeout: Duration) -> io::Result<()> {
        let began = Instant::now();
        while self.is_open {
            self.wait_and_forward(timeout.saturating_sub(began.elapsed()))?;
            if began.elapsed() >= timeout {
                break;
            }
        }
        Ok(())
    }

    /// Forwards the output that is in the pipe now, and ends the last line.
    ///
    /// This does not wait for EOF, because a process that was left behind may write for ever.
    pub fn finish(mut self) -> io::Result<()> {
        let mut bytes_left = ioctl_fionread(&self.pipe)? as usize;
        while bytes_left > 0 {
            let byte_count = self.forward_chunk()?;
            bytes_left = bytes_left.saturating_sub(byte_count);
        }
        self.end_line();
        Ok(())
    }

    /// Reads once, and returns the number of bytes. Zero means EOF.
    fn forward_chunk(&mut self) -> io::Result<usize> {
        let mut buffer = [0; READ_BUFFER_BYTES];
        let byte_count = self.pipe.read(&mut buffer)?;
        let chunk = &buffer[..byte_count];
        // The output goes to stderr, because Rust buffers stdout.
        io::stderr().write_all(chunk)?;

        for segment in chunk.split_inclusive(|&byte| byte == b'\n') {
            let room = MAX_LINE_BYTES - self.current_line.len();
            self.current_line.extend(segment.iter().take(room));
            if segment.ends_with(b"\n") {
                self.end_line();
            }
        }
        Ok(byte_count)
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.current_line);
        (self.on_line)(line.trim_end());
        self.current_line.clear();
    }
}
