//! Joins the output of all ranks into the relay's own, with each line's rank in front of it.

use std::collections::VecDeque;
use std::io::{self, Write};

use crate::host::debug_log::OrLog;

/// A line that grows past this is cut, so that it cannot take up all memory.
const MAX_LINE_BYTES: usize = 1 << 16;
/// How many of a failed rank's last lines are repeated.
const REPEATED_LINES: usize = 200;

/// Holds back the end of a rank's output until its line is complete.
#[derive(Default)]
pub struct LineBuffer(Vec<u8>);

impl LineBuffer {
    /// Returns the lines that these bytes complete, if any.
    pub fn push(&mut self, bytes: &[u8]) -> Option<String> {
        let line_end = bytes.iter().rposition(|&byte| byte == b'\n');
        let (complete, rest) = bytes.split_at(line_end.map_or(0, |newline| newline + 1));
        self.0.extend(complete);
        let lines = if line_end.is_some() || self.0.len() > MAX_LINE_BYTES {
            self.finish()
        } else {
            None
        };
        self.0.extend(rest);
        lines
    }

    /// Returns all that is held back.
    pub fn finish(&mut self) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        let bytes = std::mem::take(&mut self.0);
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// The relay's stderr, with a memory of what each rank has printed in the current test.
pub struct Output {
    recent_lines: Vec<VecDeque<String>>,
    /// The number of lines that other ranks have printed since each rank's last line.
    lines_since: Vec<usize>,
}

impl Output {
    pub fn new(rank_count: usize) -> Self {
        Self {
            recent_lines: vec![VecDeque::new(); rank_count],
            lines_since: vec![0; rank_count],
        }
    }

    pub fn begin_test(&mut self) {
        *self = Self::new(self.recent_lines.len());
    }

    pub fn print(&mut self, rank: usize, text: &str) {
        let has_other_ranks = self.recent_lines.len() > 1;
        let recent = &mut self.recent_lines[rank];
        let mut labelled = String::new();
        let mut line_count = 0;
        for line in text.lines() {
            let line = if has_other_ranks {
                format!("[rank {rank}] {line}\n")
            } else {
                format!("{line}\n")
            };
            labelled += &line;
            line_count += 1;
            if recent.len() == REPEATED_LINES {
                recent.pop_front();
            }
            recent.push_back(line);
        }
        for count in &mut self.lines_since {
            *count += line_count;
        }
        self.lines_since[rank] = 0;
        write(&labelled);
    }

    /// Reports show the end of a test's output, from which the other ranks may have pushed the
    /// lines that explain its failure.
    pub fn repeat_if_buried(&self, rank: usize) {
        let recent = &self.recent_lines[rank];
        if self.lines_since[rank] > 0 && !recent.is_empty() {
            note(&format!("The last output of rank {rank} again:"));
            write(&recent.iter().map(String::as_str).collect::<String>());
        }
    }
}

/// Prints a line of the relay's own.
pub fn note(text: &str) {
    write(&format!("\n[ci-run] {text}\n"));
}

fn write(text: &str) {
    io::stderr()
        .write_all(text.as_bytes())
        .or_log("print a rank's output");
}
