//! The terminal that indicatif draws the live lines on.
//!
//! Its output goes through the queue of `host::streams` instead of straight to stderr, so that a
//! terminal that was paused with Ctrl-S does not block the run.

use std::io;
use std::sync::{Mutex, MutexGuard};

use console::Term;
use indicatif::TermLike;

use crate::host::mutex::lock;
use crate::host::streams;

#[derive(Debug, Default)]
pub struct QueuedTerminal {
    /// The text and escape sequences that were written since the last flush.
    frame: Mutex<String>,
}

impl QueuedTerminal {
    fn lock_frame(&self) -> MutexGuard<'_, String> {
        lock(&self.frame)
    }

    /// `direction` is the last letter of the escape sequence.
    fn move_cursor(&self, steps: usize, direction: char) -> io::Result<()> {
        // A terminal would treat a move of 0 steps as a move of 1.
        if steps == 0 {
            return Ok(());
        }
        self.write_str(&format!("\x1b[{steps}{direction}"))
    }
}

impl TermLike for QueuedTerminal {
    fn width(&self) -> u16 {
        let (_rows, columns) = Term::stderr().size();
        columns
    }

    fn height(&self) -> u16 {
        let (rows, _columns) = Term::stderr().size();
        rows
    }

    fn move_cursor_up(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'A')
    }

    fn move_cursor_down(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'B')
    }

    fn move_cursor_right(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'C')
    }

    fn move_cursor_left(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'D')
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_str(&format!("{line}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.lock_frame().push_str(text);
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        let mut frame = self.lock_frame();
        streams::eprint_text(&std::mem::take(&mut *frame));
        Ok(())
    }
}
