//! Prints the result of a run or of a pipeline.

use serde::Serialize;

use crate::error::{Result, exit};
use crate::host::streams::{eprint_line, print, print_json};

/// Prints the summary to stdout, and returns the exit code. With `json`, the document goes to
/// stdout and the summary to stderr.
pub fn print_result(
    document: &impl Serialize,
    summary: &str,
    json: bool,
    exit_code: u8,
) -> Result<u8> {
    let printed = if json {
        print_json(document).map(|()| eprint_line(summary.trim_end()))
    } else {
        print(summary)
    };
    // A failure to print matters only if the result is green. After a hang-up there is no terminal
    // to print to, and a red verdict must still be the exit code.
    if exit_code == exit::GREEN {
        printed?;
    }
    Ok(exit_code)
}
