//! What a pipeline prints to stderr while it runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Instant;

use super::progress::Progress;
use super::request::Request;
use crate::host::debug_log::OrLog;
use crate::host::streams::eprint_line;
use crate::host::text::{inert_line, one_line};
use crate::results::pipeline::{Job, JobNumber, Pipeline};
use crate::results::report::{AttemptLine, ShownCauses, summary_after, totals};
use crate::results::verdict::{Outcome, Report, Verdict};

/// A longer line of a job's log is shown in several pieces.
const MAX_LINE_BYTES: u64 = 256 << 10;

/// Follows the logs of running jobs, and shows either all of them or the progress that they tell of.
pub struct Console {
    /// `--detailed-log` or `--stream` was given.
    shows_logs: bool,
    quiet: bool,
    /// How many bytes of each job's log have been read.
    bytes_read: HashMap<JobNumber, u64>,
    progress: Progress,
    started: Instant,
}

impl Console {
    pub fn new(request: &Request) -> Self {
        Self {
            shows_logs: request.flags.detailed_log || request.stream,
            quiet: request.quiet,
            bytes_read: HashMap::new(),
            progress: Progress::default(),
            started: Instant::now(),
        }
    }

    /// Takes in the complete lines that were added to the log since the last call.
    pub fn follow_log(&mut self, number: JobNumber, job: &Job, log: &Path) {
        let offset = self.bytes_read.entry(number).or_default();
        let take_in = |line: &str| {
            if self.shows_logs {
                eprint_line(&format!("[{}] {line}", job.label()));
            } else if let Some(attempt) = AttemptLine::parse(line)
                && let Some(failure) = self.progress.add(number, &attempt)
            {
                eprint_line(&format!("[{}] {}", job.label(), one_line(failure)));
            }
        };
        read_lines_from(offset, log, take_in).or_log("read a job's log");
    }

    pub fn show_progress(&mut self, pipeline: &Pipeline) {
        if !self.shows_logs
            && !self.quiet
            && let Some(line) = self.progress.line_if_due(pipeline, self.started.elapsed())
        {
            eprint_line(&line);
        }
    }
}

/// Reads the log from `offset` to its present end, and advances `offset`. Stopping at that end
/// keeps a job that never stops printing from holding up the pipeline.
fn read_lines_from(offset: &mut u64, log: &Path, mut take_in: impl FnMut(&str)) -> io::Result<()> {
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
        take_in(&inert_line(&String::from_utf8_lossy(&line)));
    }
}

/// Prints each stage as it ends.
pub struct StagePrinter {
    quiet: bool,
    shown_causes: ShownCauses,
}

impl StagePrinter {
    pub fn new(quiet: bool) -> Self {
        Self {
            quiet,
            shown_causes: ShownCauses::default(),
        }
    }

    /// Prints one line for a stage that went well, and the whole summary for any other.
    pub fn print(&mut self, report: &Report, folder: &Path) {
        let needs_attention = !report.faults.is_empty()
            || report.has_failed_test()
            || report.totals.contains_key(&Outcome::Flaky)
            || !report.leaks.is_empty();
        if needs_attention {
            eprint_line(summary_after(&mut self.shown_causes, report, folder).trim_end());
        } else if !self.quiet || report.verdict != Verdict::Passed {
            eprint_line(&format!("{}: {}", report.stage, totals(&report.totals)));
        }
    }
}
