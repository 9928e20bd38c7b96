//! Writes to stdout and stderr. A reader that has stopped reading blocks neither a run nor its
//! cancellation, because background threads do the writing.

mod queued_stream;

use std::io::ErrorKind;

use super::secrets;
use crate::error::{OrMachineFault, Result};
use queued_stream::QueuedStream;

pub use queued_stream::stop_waiting_for_readers;

static STDOUT: QueuedStream = QueuedStream::new(rustix::stdio::stdout());
static STDERR: QueuedStream = QueuedStream::new(rustix::stdio::stderr());

/// Writes to stdout, and waits until the text is written. A reader that closes the pipe early, as
/// `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    // Both streams often go to one terminal, where earlier messages must appear first.
    flush_stderr();
    STDOUT.enqueue(text.as_bytes());
    match STDOUT.flush() {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.or_machine_fault(|| "write to standard output"),
    }
}

pub fn print_json(document: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(document).or_machine_fault(|| "write JSON")?;
    print(&(json + "\n"))
}

/// Queues a line for stderr, with secrets masked. This never blocks or fails, even if stderr is
/// closed.
pub fn eprint_line(text: &str) {
    eprint_text(&format!("{text}\n"));
}

/// Like [`eprint_line`], but adds no newline.
pub fn eprint_text(text: &str) {
    eprint_already_masked(secrets::mask(text).as_bytes());
}

/// Like [`eprint_text`], but for another process's output, whose secrets the caller has masked.
pub fn eprint_already_masked(bytes: &[u8]) {
    STDERR.enqueue_unless_full(bytes);
}

/// How many bytes wait to be written to stderr.
pub fn stderr_backlog() -> usize {
    STDERR.queued_bytes()
}

/// Waits until everything that is queued for stderr is written. Call this before the process exits,
/// and before another process gets the stream.
pub fn flush_stderr() {
    STDERR.flush().ok();
}
