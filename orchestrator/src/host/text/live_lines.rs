//! Cuts a process's output into the lines that `--stream` shows, and limits their volume.

use std::time::Duration;

use super::display::inert_line;

/// A longer line is shown in several pieces.
const MAX_LINE_BYTES: usize = 64 << 10;
/// How long the start of a line waits for its end before it is shown anyway.
const UNFINISHED_LINE_WAIT: Duration = Duration::from_millis(500);
/// A process may print this much at once. The allowance then grows back at the rate below.
const BURST_BYTES: f64 = (8 << 20) as f64;
const BYTES_PER_SECOND: f64 = (128 << 10) as f64;

/// The output of one process. Each `now` is the time since any fixed moment.
///
/// The methods return whole lines, each with the label in front, or else an empty text.
pub struct LiveLines {
    label: String,
    /// The bytes since the last line break that have not been shown.
    unfinished: Vec<u8>,
    /// When the oldest output that has been neither shown nor reported as left out came.
    waiting_since: Option<Duration>,
    /// The start of the current line has been shown, so its end alone needs no line.
    has_shown_start: bool,
    allowance_bytes: f64,
    last_output_at: Duration,
    left_out_bytes: usize,
}

impl LiveLines {
    pub fn new(label: &str) -> Self {
        Self {
            label: inert_line(label),
            unfinished: Vec::new(),
            waiting_since: None,
            has_shown_start: false,
            allowance_bytes: BURST_BYTES,
            last_output_at: Duration::ZERO,
            left_out_bytes: 0,
        }
    }

    /// Takes in output, and returns the lines that it completes.
    pub fn push(&mut self, output: &[u8], now: Duration) -> String {
        let mut text = String::new();
        if !self.spend_allowance(output, now) {
            self.leave_out(output, now);
            return text;
        }
        for piece in output.split_inclusive(|&byte| byte == b'\n') {
            for chunk in piece.chunks(MAX_LINE_BYTES) {
                self.report_left_out(&mut text);
                self.unfinished.extend(chunk);
                self.waiting_since.get_or_insert(now);
                if chunk.ends_with(b"\n") || self.unfinished.len() >= MAX_LINE_BYTES {
                    self.show_unfinished(&mut text);
                }
            }
        }
        text
    }

    /// Counts output that is not to be shown.
    pub fn leave_out(&mut self, output: &[u8], now: Duration) {
        self.left_out_bytes += std::mem::take(&mut self.unfinished).len() + output.len();
        self.waiting_since.get_or_insert(now);
    }

    /// Returns an unfinished line, such as a progress bar, once it has waited long enough.
    pub fn tick(&mut self, now: Duration) -> String {
        match self.waiting_since {
            Some(since) if now >= since + UNFINISHED_LINE_WAIT => self.flush(),
            _ => String::new(),
        }
    }

    /// Returns all that is still held back.
    pub fn flush(&mut self) -> String {
        let mut text = String::new();
        self.report_left_out(&mut text);
        if !self.unfinished.is_empty() {
            self.show_unfinished(&mut text);
        }
        text
    }

    /// A line's label counts too, or a flood of empty lines would cost ten times its allowance.
    fn spend_allowance(&mut self, output: &[u8], now: Duration) -> bool {
        let earned = now.saturating_sub(self.last_output_at).as_secs_f64() * BYTES_PER_SECOND;
        self.allowance_bytes = (self.allowance_bytes + earned).min(BURST_BYTES);
        self.last_output_at = now;
        if self.allowance_bytes < output.len() as f64 {
            return false;
        }
        let line_count = output.iter().filter(|&&byte| byte == b'\n').count();
        self.allowance_bytes -= (output.len() + line_count * self.prefix().len()) as f64;
        true
    }

    fn prefix(&self) -> String {
        format!("[{}] | ", self.label)
    }

    fn report_left_out(&mut self, text: &mut String) {
        let count = std::mem::take(&mut self.left_out_bytes);
        if count > 0 {
            let label = &self.label;
            *text += &format!("[{label}] {count} bytes came too fast to show: see the log\n");
            self.waiting_since = None;
        }
    }

    fn show_unfinished(&mut self, text: &mut String) {
        let rest = self
            .unfinished
            .split_off(end_of_whole_characters(&self.unfinished));
        let bytes = std::mem::replace(&mut self.unfinished, rest);
        let decoded = String::from_utf8_lossy(&bytes);
        // A carriage return starts the line anew, so only a progress bar's last state is shown.
        let mut states = decoded.rsplit('\r').map(inert_line);
        let line = states.find(|state| !state.is_empty()).unwrap_or_default();

        let ends_line = bytes.ends_with(b"\n");
        let is_blank_line = ends_line && !self.has_shown_start;
        if !line.is_empty() || is_blank_line {
            *text += (self.prefix() + &line).trim_end();
            text.push('\n');
        }
        self.has_shown_start = !ends_line;
        self.waiting_since = None;
    }
}

/// The length of the bytes without a last UTF-8 character that is still incomplete.
fn end_of_whole_characters(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map(|chunk| chunk.invalid());
    let tail = tail.unwrap_or_default();
    match std::str::from_utf8(tail) {
        Err(error) if error.error_len().is_none() => bytes.len() - tail.len(),
        _ => bytes.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;
    const LATER: Duration = Duration::from_secs(1);

    #[test]
    fn a_line_is_shown_when_it_ends_and_is_inert() {
        let mut lines = LiveLines::new("p");
        assert_eq!(lines.push(b"one\r\n\n::err", START), "[p] | one\n[p] |\n");
        assert_eq!(lines.tick(START), "");
        assert_eq!(
            lines.push(b"or::\x1b[2Jx ##[error]\xff\n", START),
            "[p] | ::error::x ## [error]\u{fffd}\n"
        );
        assert_eq!(lines.flush(), "");
    }

    #[test]
    fn an_unfinished_line_shows_its_last_state_after_a_while() {
        let mut lines = LiveLines::new("p");
        assert_eq!(lines.push(b"\r10%\r20% \xe2\x96", START), "");
        assert_eq!(lines.tick(LATER), "[p] | 20%\n");
        assert_eq!(lines.push(b"\x88", LATER), "");
        assert_eq!(lines.flush(), "[p] | \u{2588}\n");
        assert_eq!(lines.push(b"\nnext\n", LATER), "[p] | next\n");
    }

    #[test]
    fn a_flood_without_line_breaks_is_neither_kept_nor_shown_whole() {
        let mut lines = LiveLines::new("p");
        let mut shown_bytes = 0;
        for _ in 0..100 {
            shown_bytes += lines.push(&vec![b'x'; 1 << 20], START).len();
            assert!(lines.unfinished.len() < MAX_LINE_BYTES);
        }
        assert!((8 << 20..9 << 20).contains(&shown_bytes));
        let notice = format!(
            "[p] {} bytes came too fast to show: see the log\n",
            92 << 20
        );
        assert_eq!(lines.push(b"calm\n", LATER), notice + "[p] | calm\n");
    }
}
