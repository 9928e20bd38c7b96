//! A worker's log file, in which secrets are masked and each test's output is one span.
//!
//! A span's size is limited. If a test prints more, the log keeps the head and the tail.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};

use crate::host::secrets::{self, MaskedStream};
use crate::results::journal::span::Span;

const HEAD_BYTES: u64 = 15 << 20;
const TAIL_BYTES: usize = 1 << 20;

pub type OutputTap = Box<dyn FnMut(&[u8]) + Send>;

pub struct OutputLog {
    file: File,
    /// The file's name, by which spans refer to it.
    name: String,
    masker: MaskedStream,
    file_length: u64,
    /// The offset at which the current span began.
    span_start: u64,
    /// The latest output that did not fit into the head. It is written when the span ends.
    tail: VecDeque<u8>,
    /// The number of bytes that did not fit into the head, including those in `tail`.
    bytes_past_head: u64,
    /// The first failed write that has not been reported yet. The output of a failed write is lost.
    write_error: Option<io::Error>,
    tap: Option<OutputTap>,
}

impl OutputLog {
    pub fn new(file: File, name: String, tap: Option<OutputTap>) -> Self {
        Self {
            file,
            name,
            masker: secrets::masked_stream(),
            file_length: 0,
            span_start: 0,
            tail: VecDeque::new(),
            bytes_past_head: 0,
            write_error: None,
            tap,
        }
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let masked = self.masker.push(bytes);
        self.append_masked(&masked);
    }

    fn append_masked(&mut self, bytes: &[u8]) {
        if let Some(tap) = &mut self.tap {
            tap(bytes);
        }
        let room = self.room_in_head() as usize;
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        self.write(head);
        self.bytes_past_head += rest.len() as u64;
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
    }

    fn room_in_head(&self) -> u64 {
        HEAD_BYTES.saturating_sub(self.file_length - self.span_start)
    }

    /// Returns how many of the next `unread` bytes the caller must skip, because they would fit
    /// into neither the head nor the tail. They are counted as dropped.
    pub fn skip_excess(&mut self, unread: u64) -> u64 {
        if self.room_in_head() > 0 {
            return 0;
        }
        let skipped = unread.saturating_sub(TAIL_BYTES as u64);
        self.bytes_past_head += skipped;
        skipped
    }

    /// Ends the current span and starts the next. Returns `None` if the span is empty.
    pub fn end_span(&mut self) -> Option<Span> {
        // The masker holds back bytes that may be the start of a secret.
        let held_back = self.masker.finish();
        self.append_masked(&held_back);
        self.write_tail();

        let start = std::mem::replace(&mut self.span_start, self.file_length);
        if start >= self.file_length {
            return None;
        }
        Some(Span {
            file: self.name.clone(),
            start,
            end: self.file_length,
        })
    }

    pub fn take_write_error(&mut self) -> Option<io::Error> {
        self.write_error.take()
    }

    fn write_tail(&mut self) {
        let mut tail = std::mem::take(&mut self.tail);
        let dropped = std::mem::take(&mut self.bytes_past_head) - tail.len() as u64;
        if dropped > 0 {
            self.write(format!("\n[ci-run dropped {dropped} bytes of output here]\n").as_bytes());
        }
        self.write(tail.make_contiguous());
    }

    fn write(&mut self, bytes: &[u8]) {
        match self.file.write_all(bytes) {
            Ok(()) => self.file_length += bytes.len() as u64,
            Err(cause) => {
                // Some of the bytes may have been written.
                if let Ok(metadata) = self.file.metadata() {
                    self.file_length = metadata.len();
                }
                self.write_error.get_or_insert(cause);
            }
        }
    }
}
