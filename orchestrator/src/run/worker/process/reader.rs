//! The thread that reads a process's replies, and copies its output into the log.

use std::io::{PipeReader, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::capture::CaptureFile;
use super::connection::Connection;
use super::event::ProcessEvent;
use super::log::OutputLog;
use crate::host::process::tree::TreeEnd;
use crate::host::secrets;
use crate::results::journal::span::Span;
use crate::runners::protocol::Reply;

/// `poll` cannot wait for a file to grow, so the output is copied at intervals. This interval
/// applies while the process is printing.
const BUSY_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};
/// The interval while the process prints nothing.
const IDLE_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};
/// How long a wrapper may go on after its worker has died.
const WRAPPER_EXIT_TIME: Duration = Duration::from_secs(5);
const WRAPPER_OUTLIVED_WORKER: &str = "the worker died, and its `wrapper` kept running";
const SECOND_COPY: &str =
    "its `wrapper` has started more than one copy of the worker: set `ranks` to their number";
const READ_BUFFER_BYTES: usize = 1 << 16;

pub struct Reader {
    connection: Arc<Connection>,
    capture: CaptureFile,
    /// Stays open after the process has connected, so that a second copy of it is noticed.
    listening_socket: UnixListener,
    /// Open from the first connection until the process has closed its end.
    stream: Option<Arc<UnixStream>>,
    has_connected: bool,
    /// Further copies of the process wait on these until they are killed, and so run no test.
    unanswered_streams: Vec<UnixStream>,
    has_wrapper: bool,
    /// When a wrapper that has outlived its worker is given up.
    wrapper_deadline: Option<Instant>,
    /// The start of a reply whose line has not ended yet.
    partial_line: Vec<u8>,
    buffer: Vec<u8>,
    log: OutputLog,
}

/// The result of one `poll`.
struct Readiness {
    tree_is_gone: bool,
    has_connection: bool,
    has_reply: bool,
}

impl Reader {
    pub fn new(
        connection: Arc<Connection>,
        capture: CaptureFile,
        listening_socket: UnixListener,
        log: OutputLog,
        has_wrapper: bool,
    ) -> Self {
        Self {
            connection,
            capture,
            listening_socket,
            has_connected: false,
            unanswered_streams: Vec::new(),
            has_wrapper,
            wrapper_deadline: None,
            stream: None,
            partial_line: Vec::new(),
            buffer: vec![0; READ_BUFFER_BYTES],
            log,
        }
    }

    /// Runs until `exit_pipe` has closed and all replies and output have been read. By then `exit`
    /// holds how the process ended.
    pub fn run(mut self, exit_pipe: &PipeReader, exit: &Receiver<TreeEnd>) {
        let mut interval = IDLE_INTERVAL;
        loop {
            let Ok(readiness) = self.wait(exit_pipe, &interval) else {
                continue;
            };
            if readiness.has_connection {
                self.accept();
                continue;
            }
            if readiness.has_reply {
                self.read_replies();
                continue;
            }
            self.check_wrapper_deadline();
            let is_printing = self.copy_output();
            if readiness.tree_is_gone {
                break;
            }
            interval = if is_printing {
                BUSY_INTERVAL
            } else {
                IDLE_INTERVAL
            };
        }
        let output = self.end_span();
        if let Ok(ended) = exit.recv() {
            self.connection.notify(ProcessEvent::Gone(ended, output));
        }
    }

    fn wait(&self, exit_pipe: &PipeReader, timeout: &Timespec) -> rustix::io::Result<Readiness> {
        let mut descriptors = vec![
            PollFd::new(exit_pipe, PollFlags::IN),
            PollFd::new(&self.listening_socket, PollFlags::IN),
        ];
        if let Some(stream) = &self.stream {
            descriptors.push(PollFd::new(stream, PollFlags::IN));
        }
        poll(&mut descriptors, Some(timeout))?;
        let is_ready = |descriptor: &PollFd| !descriptor.revents().is_empty();
        Ok(Readiness {
            tree_is_gone: is_ready(&descriptors[0]),
            has_connection: is_ready(&descriptors[1]),
            has_reply: descriptors.get(2).is_some_and(is_ready),
        })
    }

    fn accept(&mut self) {
        let Ok((stream, _address)) = self.listening_socket.accept() else {
            return;
        };
        if self.has_connected {
            self.unanswered_streams.push(stream);
            self.connection
                .notify(ProcessEvent::Broken(SECOND_COPY.into()));
            return;
        }
        self.has_connected = true;
        let stream = Arc::new(stream);
        self.connection.attach(&stream);
        self.stream = Some(stream);
    }

    /// A launcher whose other processes wait for a dead worker would otherwise run until the
    /// test's timeout.
    fn check_wrapper_deadline(&mut self) {
        let has_passed = |deadline: &mut Instant| *deadline <= Instant::now();
        if self.wrapper_deadline.take_if(has_passed).is_some() && !self.connection.expects_exit() {
            self.connection
                .notify(ProcessEvent::Broken(WRAPPER_OUTLIVED_WORKER.into()));
        }
    }

    fn read_replies(&mut self) {
        let Some(mut stream) = self.stream.as_deref() else {
            return;
        };
        let Ok(count @ 1..) = stream.read(&mut self.buffer) else {
            self.stream = None;
            if self.has_wrapper {
                self.wrapper_deadline = Some(Instant::now() + WRAPPER_EXIT_TIME);
            }
            return;
        };
        if self.connection.ignores_replies() {
            return;
        }
        let Some(lines) = self.take_complete_lines(count) else {
            return;
        };
        // Everything that the process printed before a reply is in the capture file by now. It is
        // copied first, so that it becomes part of that reply's span.
        self.copy_output();
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let event = self.parse_reply(line);
            self.connection.notify(event);
        }
    }

    /// Takes in the first `count` bytes of the buffer, and returns the lines that they complete.
    fn take_complete_lines(&mut self, count: usize) -> Option<Vec<u8>> {
        let received = &self.buffer[..count];
        let Some(last_newline) = received.iter().rposition(|&byte| byte == b'\n') else {
            self.partial_line.extend(received);
            return None;
        };
        let (complete, rest) = received.split_at(last_newline + 1);
        let mut lines = std::mem::replace(&mut self.partial_line, rest.to_vec());
        lines.extend(complete);
        Some(lines)
    }

    fn parse_reply(&mut self, line: &[u8]) -> ProcessEvent {
        let mut reply: Reply = match serde_json::from_slice(line) {
            Ok(reply) => reply,
            Err(cause) => {
                let reason = format!("something wrote to its control descriptor: {cause}");
                return ProcessEvent::Broken(secrets::mask(&reason).into_owned());
            }
        };
        for message in reply.messages_mut() {
            secrets::mask_in_place(message);
        }
        let output = if only_reports_progress(&reply) {
            None
        } else {
            self.end_span()
        };
        if matches!(reply, Reply::Collected(_)) {
            self.connection.record_startup_time();
        }
        ProcessEvent::Reply(reply, output)
    }

    /// Returns whether there was any new output.
    fn copy_output(&mut self) -> bool {
        let found_output = self.capture.copy_to(&mut self.log);
        self.report_write_error();
        found_output
    }

    fn end_span(&mut self) -> Option<Span> {
        let span = self.log.end_span();
        self.report_write_error();
        span
    }

    fn report_write_error(&mut self) {
        if let Some(cause) = self.log.take_write_error() {
            let event = ProcessEvent::LogWriteFailed(cause.to_string());
            self.connection.notify(event);
        }
    }
}

/// Such a reply comes in the middle of an import or a test, so it does not end a span of output.
fn only_reports_progress(reply: &Reply) -> bool {
    matches!(
        reply,
        Reply::Importing { .. }
            | Reply::Waiting { .. }
            | Reply::Began
            | Reply::Failing { .. }
            | Reply::GivingUp { .. }
            | Reply::Leaked { .. }
            | Reply::Profiled(_)
    )
}
