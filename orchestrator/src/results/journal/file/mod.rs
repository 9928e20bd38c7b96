//! Journals and logs on disk.

#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use super::fault::{Fault, FaultCode, Severity};
use super::record::{Begin, Line, Record, VERSION};
use super::span::Span;
use crate::error::{self, Error, OrMachine, Result};
use crate::results::run_folder::RunFolder;

pub use super::Journal;

/// How much of the start and the end of a long output is quoted.
const HEAD_BYTES: u64 = 16 << 10;
const TAIL_BYTES: u64 = 48 << 10;

/// Appends to a part's journal. Only what was flushed survives the death of this process.
pub struct Writer {
    file: File,
    pending: Vec<u8>,
}

impl Writer {
    /// Makes the folder and a journal that holds `begin`.
    pub fn create(part_folder: &Path, begin: Begin) -> io::Result<Self> {
        fs::create_dir_all(part_folder)?;
        let mut writer = Self {
            file: File::create(part_folder.join(RunFolder::JOURNAL))?,
            pending: Vec::new(),
        };
        writer.append(&Line {
            at: 0.0,
            record: Record::Begin(Box::new(begin)),
        });
        writer.flush()?;
        Ok(writer)
    }

    pub fn append(&mut self, line: &Line) {
        serde_json::to_writer(&mut self.pending, line).expect("plain data has a JSON form");
        self.pending.push(b'\n');
    }

    /// After an error, such as a full disk, the next call goes on where this one stopped.
    pub fn flush(&mut self) -> io::Result<()> {
        while !self.pending.is_empty() {
            match self.file.write(&self.pending) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => drop(self.pending.drain(..written)),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }
}

/// The journal of every `partN/` in a run's folder, in numeric order; or of the one part whose folder this is.
pub fn read_run(folder: &Path) -> Result<Vec<Journal>> {
    if folder.join(RunFolder::JOURNAL).is_file() {
        return Ok(vec![read_part(folder)?]);
    }
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries =
        entries.map_err(|cause| Error::input(format!("{}: {cause}", folder.display())))?;
    let mut parts: Vec<(usize, PathBuf)> = (entries.iter())
        .filter_map(|entry| Some((part_number(&entry.path())?, entry.path())))
        .filter(|(_, part)| part.join(RunFolder::JOURNAL).is_file())
        .collect();
    parts.sort();
    parts.iter().map(|(_, part)| read_part(part)).collect()
}

/// The N of a folder named `partN`.
pub fn part_number(folder: &Path) -> Option<usize> {
    folder
        .file_name()?
        .to_str()?
        .strip_prefix("part")?
        .parse()
        .ok()
}

fn read_part(folder: &Path) -> Result<Journal> {
    let path = folder.join(RunFolder::JOURNAL);
    let reading = || format!("read {}", path.display());
    let mut reader = BufReader::new(File::open(&path).or_machine(reading)?);
    let (mut begin, mut lines, mut damaged, mut bytes) = (None, Vec::new(), Vec::new(), Vec::new());
    for number in 1.. {
        bytes.clear();
        if reader.read_until(b'\n', &mut bytes).or_machine(reading)? == 0 {
            break;
        }
        if number == 1 {
            refuse_newer(&path, &bytes)?;
        }
        match serde_json::from_slice(&bytes) {
            Ok(Line {
                record: Record::Begin(first),
                ..
            }) if begin.is_none() => begin = Some(*first),
            Ok(Line {
                record: Record::Begin(_),
                ..
            }) => damaged.push(number),
            Ok(line) => lines.push(line),
            // A line with no end was torn by the writer's death.
            Err(_) if !bytes.ends_with(b"\n") || bytes.trim_ascii().is_empty() => {}
            Err(_) => damaged.push(number),
        }
    }
    let damage = match (&begin, &damaged[..]) {
        (None, _) => Some("has no readable first line, so none of its results count".to_owned()),
        (_, []) => None,
        (_, [only]) => Some(format!("is damaged at line {only}")),
        (_, [first, more @ ..]) => Some(format!(
            "is damaged at line {first} and at {} more",
            more.len()
        )),
    };
    if begin.is_none() {
        lines.clear();
    }
    if let Some(damage) = damage {
        let fault = Fault::new(
            FaultCode::DamagedJournal,
            Severity::Error,
            format!("{} {damage}", path.display()),
        );
        lines.push(Line {
            at: lines.last().map_or(0.0, |line| line.at),
            record: Record::Fault(fault),
        });
    }
    Ok(Journal {
        folder: folder.to_owned(),
        begin: begin.unwrap_or_default(),
        lines,
    })
}

fn refuse_newer(path: &Path, first_line: &[u8]) -> Result<()> {
    let first: serde_json::Value = serde_json::from_slice(first_line).unwrap_or_default();
    Ok(error::refuse_newer(
        path.display(),
        first["version"].as_u64(),
        VERSION,
    )?)
}

/// The text of a span, or its head and tail where it is long. A log that cannot be read says so in the text.
pub fn excerpt(part_folder: &Path, span: &Span) -> String {
    read_span(part_folder, span)
        .unwrap_or_else(|cause| format!("[cannot read {}: {cause}]\n", span.file))
}

fn read_span(part_folder: &Path, span: &Span) -> io::Result<String> {
    // Journals come from other machines, and must not pull this one's files into a report.
    if !Path::new(&span.file)
        .components()
        .all(|step| matches!(step, Component::Normal(_)))
    {
        return Err(io::Error::other("it lies outside the part's folder"));
    }
    let file = File::open(part_folder.join(&span.file))?;
    let end = span.end.min(file.metadata()?.len());
    let length = end.saturating_sub(span.start);
    let read = |from: u64, count: u64| {
        let mut bytes = vec![0; count as usize];
        file.read_exact_at(&mut bytes, from)
            .map(|()| String::from_utf8_lossy(&bytes).into_owned())
    };
    if length <= HEAD_BYTES + TAIL_BYTES {
        return read(span.start, length);
    }
    let (head, tail) = (
        read(span.start, HEAD_BYTES)?,
        read(end - TAIL_BYTES, TAIL_BYTES)?,
    );
    Ok(format!(
        "{head}\n[{} bytes left out; see {}]\n{tail}",
        length - HEAD_BYTES - TAIL_BYTES,
        span.file
    ))
}
