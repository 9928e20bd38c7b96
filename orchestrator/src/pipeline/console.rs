//! What a pipeline prints to stderr while it runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::host::debug_log::OrLog;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::results::report::{summary, totals};
use crate::results::verdict::{Outcome, Report};

/// Shows the logs of running jobs.
pub struct Console {
    /// `--detailed-log` was given.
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

    /// With `--detailed-log`, prints the complete lines added to the log since the last call.
    pub fn show_new_log_lines(&mut self, job_label: &str, log: &Path) {
        if !self.shows_logs {
            return;
        }
        let Ok(mut file) = File::open(log) else {
            return;
        };
        let bytes_shown = self.bytes_shown.entry(log.to_owned()).or_default();
        let mut new_bytes = Vec::new();
        file.seek(SeekFrom::Start(*bytes_shown))
            .and_then(|_| file.read_to_end(&mut new_bytes))
            .or_log("read a job's log");

        let Some(last_newline) = new_bytes.iter().rposition(|&byte| byte == b'\n') else {
            return;
        };
        let complete_lines = &new_bytes[..=last_newline];
        *bytes_shown += complete_lines.len() as u64;
        for line in String::from_utf8_lossy(complete_lines).lines() {
            eprint_line(&format!("[{job_label}] {}", one_line(line)));
        }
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
