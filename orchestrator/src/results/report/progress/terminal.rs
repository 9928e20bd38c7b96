//! The terminal as the live lines see it. They go through the console's queue, so Ctrl-S does not stop a run.

use std::io;
use std::sync::{Mutex, PoisonError};

use console::Term;
use indicatif::TermLike;

use crate::host::streams;

#[derive(Debug, Default)]
pub struct QueuedTerminal {
    frame: Mutex<String>,
}

impl QueuedTerminal {
    /// `direction` is the last letter of the escape sequence.
    fn move_cursor(&self, steps: usize, direction: char) -> io::Result<()> {
        // A terminal takes 0 for 1.
        if steps == 0 {
            Ok(())
        } else {
            self.write_str(&format!("\x1b[{steps}{direction}"))
        }
    }
}

impl TermLike for QueuedTerminal {
    fn width(&self) -> u16 {
        Term::stderr().size().1
    }

    fn height(&self) -> u16 {
        Term::stderr().size().0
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
        self.frame
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push_str(text);
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        streams::show(&std::mem::take(
            &mut *self.frame.lock().unwrap_or_else(PoisonError::into_inner),
        ));
        Ok(())
    }
}
