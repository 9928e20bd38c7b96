//! Writes a journal line by line, while its part runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::results::journal::record::{Begin, Line};
use crate::results::run_folder::RunFolder;

/// Appends to a part's journal. Only lines that were flushed survive if this process is killed.
pub struct Writer {
    file: File,
    unwritten: Vec<u8>,
}

impl Writer {
    /// Creates the part's folder, and in it a journal whose first line is `begin`.
    pub fn create(part_folder: &Path, begin: Begin) -> io::Result<Self> {
        fs::create_dir_all(part_folder)?;
        let mut writer = Self {
            file: File::create(part_folder.join(RunFolder::JOURNAL))?,
            unwritten: Vec::new(),
        };
        writer.append(&Line::first(begin));
        writer.flush()?;
        Ok(writer)
    }

    /// Buffers a line until the next flush.
    pub fn append(&mut self, line: &Line) {
        serde_json::to_writer(&mut self.unwritten, line).expect("plain data has a JSON form");
        self.unwritten.push(b'\n');
    }

    /// Writes the buffered lines.
    ///
    /// After an error, such as a full disk, the next call continues where this one stopped.
    pub fn flush(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            match self.file.write(&self.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    self.unwritten.drain(..written);
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }
}
