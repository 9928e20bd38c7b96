//! Standard output and error. The `print` macros would panic where they are closed.

use std::io::Write;

use crate::error::{OrMachine, Result};

/// Writes to standard output. A reader that left early, as `head` does, is no fault.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.or_machine(|| "write to standard output"),
    }
}

/// A line on standard error, which may be closed.
pub fn say(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

pub fn print_json(document: &impl serde::Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(document).or_machine(|| "write JSON")? + "\n"))
}
