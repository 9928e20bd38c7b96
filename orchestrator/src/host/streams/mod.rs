//! Standard output and error. A reader that has stopped reading holds up neither a run nor its cancel.

mod outlet;

use std::io::ErrorKind;

use super::secrets;
use crate::error::{OrMachine, Result};
use outlet::Outlet;

pub use outlet::stop_waiting_for_readers;

static STDOUT: Outlet = Outlet::new(rustix::stdio::stdout());
static STDERR: Outlet = Outlet::new(rustix::stdio::stderr());

/// Writes to standard output, and waits for that. A reader that left early, as `head` does, is no fault.
pub fn print(text: &str) -> Result<()> {
    drain();
    STDOUT.send(text.into());
    match STDOUT.drain() {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.or_machine(|| "write to standard output"),
    }
}

pub fn print_json(document: &impl serde::Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(document).or_machine(|| "write JSON")? + "\n"))
}

/// A line on standard error, which may be closed. It does not wait.
pub fn say(text: &str) {
    show(&format!("{text}\n"));
}

/// As [`say`], with no line end added.
pub fn show(text: &str) {
    pass_on(secrets::mask(text).as_bytes());
}

/// As [`show`], for output of another process that has been masked already.
pub fn pass_on(bytes: &[u8]) {
    STDERR.send_or_drop(bytes);
}

/// Waits until standard error has all that was said. Call it before the process ends, or another gets the stream.
pub fn drain() {
    STDERR.drain().ok();
}
