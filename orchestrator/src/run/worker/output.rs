//! A worker's log: its output cut into one span for each test, and no span longer than the cap.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};

use crate::host::secrets::{self, MaskedStream};
use crate::results::journal::span::Span;

const HEAD: u64 = 15 << 20;
const TAIL: usize = 1 << 20;

pub struct Log {
    file: File,
    name: String,
    stream: MaskedStream,
    length: u64,
    span_start: u64,
    /// The latest of what did not fit in the head.
    tail: VecDeque<u8>,
    overflow: u64,
    /// The first failed write, until someone takes it. Output is dropped meanwhile.
    pub error: Option<io::Error>,
}

impl Log {
    pub fn new(file: File, name: String) -> Self {
        let stream = secrets::stream();
        Self {
            file,
            name,
            stream,
            length: 0,
            span_start: 0,
            tail: VecDeque::new(),
            overflow: 0,
            error: None,
        }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let masked = self.stream.push(bytes);
        self.keep(&masked);
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = HEAD.saturating_sub(self.length - self.span_start) as usize;
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        self.write(head);
        self.overflow += rest.len() as u64;
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
    }

    /// Of so many bytes that are waiting, how many at the start need not be read, since they would be dropped.
    pub fn pass_over(&mut self, waiting: u64) -> u64 {
        let is_head_full = self.length - self.span_start >= HEAD;
        let dropped = if is_head_full {
            waiting.saturating_sub(TAIL as u64)
        } else {
            0
        };
        self.overflow += dropped;
        dropped
    }

    /// Ends the current span; an empty one is none.
    pub fn cut(&mut self) -> Option<Span> {
        let held_back = self.stream.finish();
        self.keep(&held_back);
        let mut tail = std::mem::take(&mut self.tail);
        let dropped = std::mem::take(&mut self.overflow) - tail.len() as u64;
        if dropped > 0 {
            self.write(format!("\n[ci-run dropped {dropped} bytes of output here]\n").as_bytes());
        }
        self.write(tail.make_contiguous());
        let start = std::mem::replace(&mut self.span_start, self.length);
        (start < self.length).then(|| Span {
            file: self.name.clone(),
            start,
            end: self.length,
        })
    }

    fn write(&mut self, bytes: &[u8]) {
        match self.file.write_all(bytes) {
            Ok(()) => self.length += bytes.len() as u64,
            Err(cause) => {
                self.length = self
                    .file
                    .metadata()
                    .map_or(self.length, |about| about.len());
                self.error.get_or_insert(cause);
            }
        }
    }
}
