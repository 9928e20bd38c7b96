//! The file that a worker's output goes to, as under pytest's capture.
//!
//! A pipe would show: it cannot be synced or read back, and a child can make it non-blocking for all. This file is
//! in memory, and what has been read is freed again.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, MemfdFlags, OFlags, fallocate, fcntl_setfl, memfd_create};

use super::output::Log;

/// The worker may read this much of its latest output back, for its reports.
const KEPT_BYTES: u64 = 1 << 20;
/// How many of the last bytes read are compared, to notice that the file was emptied and written again.
const MARK_BYTES: usize = 64;

pub struct Spool {
    file: File,
    position: u64,
    /// Nothing before this takes any memory.
    freed: u64,
    last_read: Vec<u8>,
    buffer: Vec<u8>,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        let file = File::from(memfd_create("output", MemfdFlags::CLOEXEC)?);
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Self {
            file,
            position: 0,
            freed: 0,
            last_read: Vec::new(),
            buffer: vec![0; 1 << 16],
        })
    }

    pub fn writer(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Takes only what is there now, so that a process which never stops printing cannot hold a reply back.
    /// Says whether there was anything.
    pub fn drain(&mut self, log: &mut Log) -> bool {
        let end = self
            .file
            .metadata()
            .map_or(self.position, |about| about.len());
        if self.was_emptied() {
            self.position = 0;
            self.freed = 0;
            self.last_read.clear();
        }
        let start = self.position;
        while self.position < end {
            self.position += log.pass_over(end - self.position);
            let Ok(count @ 1..) = self.file.read_at(&mut self.buffer, self.position) else {
                break;
            };
            log.add(&self.buffer[..count]);
            self.position += count as u64;
            self.last_read = self.buffer[count.saturating_sub(MARK_BYTES)..count].to_vec();
        }
        if self.position > self.freed + 2 * KEPT_BYTES {
            self.freed = self.position - KEPT_BYTES;
            fallocate(
                &self.file,
                FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
                0,
                self.freed,
            )
            .ok();
        }
        self.position > start
    }

    /// A shell's `> /dev/stderr` empties the file.
    fn was_emptied(&self) -> bool {
        let mut mark = [0; MARK_BYTES];
        let mark = &mut mark[..self.last_read.len()];
        self.file
            .read_exact_at(mark, self.position - mark.len() as u64)
            .is_err()
            || *mark != self.last_read
    }
}
