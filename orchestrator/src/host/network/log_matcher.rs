//! Looks for the line of `ready: {log: REGEX}` in a server's output, which arrives in chunks.

use regex::Regex;

/// Only this much of the end of an unfinished line is kept for matching.
const MAX_LINE_BYTES: usize = 64 << 10;

/// Matches the lines of one start's output against a pattern.
pub struct LogMatcher {
    pattern: Regex,
    /// The output since the last line end.
    unfinished_line: Vec<u8>,
    has_matched: bool,
}

impl LogMatcher {
    pub fn new(pattern: Regex) -> Self {
        Self {
            pattern,
            unfinished_line: Vec::new(),
            has_matched: false,
        }
    }

    /// Takes the next chunk of output, and returns whether any line so far has matched.
    ///
    /// An unfinished last line is matched too, because a server may print no newline after it.
    pub fn feed(&mut self, chunk: &[u8]) -> bool {
        if self.has_matched {
            return true;
        }
        let text = &mut self.unfinished_line;
        text.extend_from_slice(chunk);
        self.has_matched = text
            .split(is_line_end)
            .filter(|line| !line.is_empty())
            .any(|line| line_matches(&self.pattern, line));

        let last_line_start = match text.iter().rposition(is_line_end) {
            Some(line_end) => line_end + 1,
            None => 0,
        };
        let excess_bytes = text.len().saturating_sub(MAX_LINE_BYTES);
        text.drain(..last_line_start.max(excess_bytes));
        self.has_matched
    }
}

/// A carriage return ends a line too, as it does in a progress bar.
fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Whether the line matches, with or without its colour codes.
fn line_matches(pattern: &Regex, line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    if pattern.is_match(&line) {
        return true;
    }
    line.contains('\x1b') && pattern.is_match(&console::strip_ansi_codes(&line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(chunks: &[&[u8]]) -> bool {
        let mut matcher = LogMatcher::new(Regex::new("^ready on \\d+$").unwrap());
        chunks.iter().any(|chunk| matcher.feed(chunk))
    }

    #[test]
    fn the_log_is_matched_line_by_line_however_it_arrives() {
        assert!(matches(&[b"loading\nready on 80\nmore\n"]));
        assert!(matches(&[b"rea", b"dy on 80"]));
        assert!(matches(&[b"\xff 10%\rready on 80\r\n"]));
        assert!(matches(&[b"\x1b[32mready\x1b[0m on 80\n"]));
        assert!(!matches(&[b"ready\n", b" on 80\n"]));
        assert!(!matches(&[b"not ", b"ready on 80\n"]));
    }
}
