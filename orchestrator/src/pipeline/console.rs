//! What a pipeline prints to stderr while it runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::host::debug_log::OrLog;
use crate::host::streams::eprint_line;
use crate::host::text::inert_line;
use crate::results::report::{summary, totals};
use crate::results::verdict::{Outcome, Report};

/// A longer line of a job's log is shown in several pieces.
const MAX_LINE_BYTES: u64 = 256 << 10;

/// Shows the logs of running jobs.
pub struct Console {
    /// `--detailed-log` or `--stream` was given.
    shows_logs: bool,
    /// How many bytes of each job's log have been shown.
    bytes_shown: HashMap<PathBuf, u64>,
}

impl Console {
    pub fn new(shows_logs: bool) -> Self {
        Self {
            shows_logs,
            bytes_shown: HashMap::new(),
        }
    }

    /// If logs are shown, prints the complete lines added to the log since the last call.
    pub fn show_new_log_lines(&mut self, job_label: &str, log: &Path) {
        if !self.shows_logs {
            return;
        }
        let bytes_shown = self.bytes_shown.entry(log.to_owned()).or_default();
        show_lines_from(bytes_shown, job_label, log).or_log("read a job's log");
    }
}

/// Shows the log from `offset` to its present end, and advances `offset`. Stopping at that end
/// keeps a job that never stops printing from holding up the pipeline.
fn show_lines_from(offset: &mut u64, job_label: &str, log: &Path) -> io::Result<()> {
    // A job that is still queued has no log.
    let Ok(mut file) = File::open(log) else {
        return Ok(());
    };
    let unread_bytes = file.metadata()?.len().saturating_sub(*offset);
    file.seek(SeekFrom::Start(*offset))?;
    let mut reader = BufReader::new(file.take(unread_bytes));
    loop {
        let mut line = Vec::new();
        let mut piece = reader.by_ref().take(MAX_LINE_BYTES);
        let length = piece.read_until(b'\n', &mut line)? as u64;
        if !line.ends_with(b"\n") && length < MAX_LINE_BYTES {
            return Ok(());
        }
        *offset += length;
        let text = inert_line(&String::from_utf8_lossy(&line));
        eprint_line(&format!("[{job_label}] {text}"));
    }
}

/// Prints one line for a stage that went well, and the whole summary for any other.
pub fn print_stage_result(report: &Report, folder: &Path) {
    let needs_attention = !report.faults.is_empty()
        || report.totals.keys().any(|outcome| outcome.is_failure())
        || report.totals.contains_key(&Outcome::Flaky)
        || !report.leaks.is_empty();
    if needs_attention {
        eprint_line(summary(report, folder).trim_end());
    } else {
        eprint_line(&format!("{}: {}", report.stage, totals(&report.totals)));
    }
}
