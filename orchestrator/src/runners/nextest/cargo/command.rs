//! Runs Cargo, and reads what it prints.

use std::process::{Command, Output};

/// `cargo nextest list` with JSON output. The caller adds the other arguments.
pub fn nextest_list() -> Command {
    let mut command = Command::new("cargo");
    command.args(["nextest", "list", "--message-format=json"]);
    command
}

/// Runs a Cargo command, and returns its output whether it succeeds or not.
pub fn run(mut command: Command) -> Result<Output, String> {
    command
        .output()
        .map_err(|cause| format!("cannot run cargo: {cause}"))
}

/// Runs a Cargo command and returns its stdout. If the command fails, its stderr is the error.
pub fn stdout_of(command: Command) -> Result<Vec<u8>, String> {
    let output = run(command)?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(stderr_text(&output))
    }
}

/// A command's stderr, without colours.
pub fn stderr_text(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    console::strip_ansi_codes(text.trim()).into_owned()
}
