//! The file to which a worker's stdout and stderr go, as they would under pytest's own capture.
//!
//! Tests could tell a pipe from such a file: a pipe cannot be synced or read back, and one child
//! process can make it non-blocking for all. This file lives in memory, which is freed again once
//! the output has been copied to the log.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, MemfdFlags, OFlags, fallocate, fcntl_setfl, memfd_create};

use super::log::OutputLog;
use crate::host::debug_log::OrLog;

/// This much of the latest output is never freed, since a worker may read it back for its reports.
const READ_BACK_BYTES: u64 = 1 << 20;
/// This many of the last bytes that were read are compared with the file, to detect that it was
/// truncated and written again.
const COMPARED_BYTES: usize = 64;
const READ_BUFFER_BYTES: usize = 1 << 16;

pub struct CaptureFile {
    file: File,
    /// The offset up to which the output has been copied.
    position: u64,
    /// The bytes before this offset take no memory.
    freed_up_to: u64,
    /// The bytes just before `position`, as they were when they were read.
    last_bytes_read: Vec<u8>,
    buffer: Vec<u8>,
}

impl CaptureFile {
    pub fn new() -> io::Result<Self> {
        let file = File::from(memfd_create("output", MemfdFlags::CLOEXEC)?);
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Self {
            file,
            position: 0,
            freed_up_to: 0,
            last_bytes_read: Vec::new(),
            buffer: vec![0; READ_BUFFER_BYTES],
        })
    }

    pub fn writer(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Copies new output to the log, and returns whether there was any.
    ///
    /// Copying stops at the file's present length, so that a process which never stops printing
    /// cannot delay the handling of a reply.
    pub fn copy_to(&mut self, log: &mut OutputLog) -> bool {
        let end = match self.file.metadata() {
            Ok(metadata) => metadata.len(),
            Err(_) => self.position,
        };
        if self.was_truncated() {
            self.position = 0;
            self.freed_up_to = 0;
            self.last_bytes_read.clear();
        }
        let start = self.position;
        while self.position < end {
            self.position += log.skip_excess(end - self.position);
            let Ok(count @ 1..) = self.file.read_at(&mut self.buffer, self.position) else {
                break;
            };
            log.append(&self.buffer[..count]);
            self.position += count as u64;
            self.last_bytes_read =
                self.buffer[count.saturating_sub(COMPARED_BYTES)..count].to_vec();
        }
        self.free_old_output();
        self.position > start
    }

    fn free_old_output(&mut self) {
        if self.position > self.freed_up_to + 2 * READ_BACK_BYTES {
            self.freed_up_to = self.position - READ_BACK_BYTES;
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            fallocate(&self.file, flags, 0, self.freed_up_to).or_log("free a worker's old output");
        }
    }

    /// A shell's `> /dev/stderr` truncates the file.
    fn was_truncated(&self) -> bool {
        let length = self.last_bytes_read.len();
        let mut buffer = [0; COMPARED_BYTES];
        let bytes_now = &mut buffer[..length];
        let offset = self.position - length as u64;
        self.file.read_exact_at(bytes_now, offset).is_err() || *bytes_now != self.last_bytes_read
    }
}
