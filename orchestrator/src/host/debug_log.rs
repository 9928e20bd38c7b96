//! The debug log, which `CI_RUN_LOG=debug` writes to stderr. Code writes to it with
//! `tracing::debug!`.

use std::fmt::Display;
use std::io::{self, Write};
use std::panic::Location;

use tracing::level_filters::LevelFilter;

use super::streams;
use crate::error::{Diagnostic, Result};

const VARIABLE: &str = "CI_RUN_LOG";

/// Turns the log on, if the environment asks for it.
pub fn start() -> Result<()> {
    let setting = std::env::var(VARIABLE).unwrap_or_default();
    let setting = setting.trim();
    if setting.is_empty() {
        return Ok(());
    }
    let level: LevelFilter = setting.parse().map_err(|_| {
        Diagnostic::new(format!("{VARIABLE} is `{setting}`, which is no log level"))
            .help("set it to debug, or to off")
    })?;
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(|| MaskedStderr)
        .init();
    Ok(())
}

/// Writes to stderr with secrets masked. The subscriber writes each event in one call, so no secret
/// is split between two calls.
struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        streams::eprint_text(&String::from_utf8_lossy(event));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Handles the result of clean-up, or of another step whose failure must not stop the command.
pub trait OrLog {
    /// Goes on after a failure, and leaves it in the debug log. `doing` completes "cannot ...".
    fn or_log(self, doing: &str);
}

impl<T, E: Display> OrLog for Result<T, E> {
    #[track_caller]
    fn or_log(self, doing: &str) {
        if let Err(cause) = self {
            let cause = cause.to_string();
            tracing::debug!(
                target: "ci_run::ignored",
                at = %Location::caller(),
                "cannot {doing}: {}",
                cause.trim_end()
            );
        }
    }
}
