//! Reads journals, which may be cut off or damaged.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::error::{Error, OrMachineFault, Result, refuse_newer};
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::journal::in_memory::Journal;
use crate::results::journal::record::{Begin, Line, Record, VERSION};
use crate::results::run_folder::RunFolder;

/// Reads the journal of every `partN/` in a run's folder, in numeric order.
///
/// If `folder` is itself a part's folder, the result is that part's journal alone.
pub fn read_run(folder: &Path) -> Result<Vec<Journal>> {
    if has_journal(folder) {
        return Ok(vec![read_part(folder)?]);
    }
    let part_folders = part_folders_in(folder)
        .map_err(|cause| Error::input(format!("{}: {cause}", folder.display())))?;
    part_folders.iter().map(|part| read_part(part)).collect()
}

fn has_journal(folder: &Path) -> bool {
    folder.join(RunFolder::JOURNAL).is_file()
}

/// The folders of the parts that have a journal, in numeric order.
fn part_folders_in(run_folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut numbered_folders = Vec::new();
    for entry in fs::read_dir(run_folder)? {
        let path = entry?.path();
        if let Some(number) = RunFolder::part_number(&path)
            && has_journal(&path)
        {
            numbered_folders.push((number, path));
        }
    }
    numbered_folders.sort();
    Ok(numbered_folders.into_iter().map(|(_, path)| path).collect())
}

/// Reads one journal. Damage is not an error: it becomes a fault at the end of the journal.
fn read_part(folder: &Path) -> Result<Journal> {
    let path = folder.join(RunFolder::JOURNAL);
    let parsed = parse_file(&path)?;
    let damage = parsed.describe_damage();

    let mut journal = Journal {
        folder: folder.to_owned(),
        ..Journal::default()
    };
    // Without the first line, there is no telling which plan and part the other lines belong to.
    if let Some(begin) = parsed.begin {
        journal.begin = begin;
        journal.lines = parsed.lines;
    }
    if let Some(damage) = damage {
        let message = format!("{} {damage}", path.display());
        let fault = Fault::error(FaultCode::DamagedJournal, message);
        journal.add(Record::Fault(fault));
    }
    Ok(journal)
}

fn parse_file(path: &Path) -> Result<ParsedLines> {
    let reading = || format!("read {}", path.display());
    let mut reader = BufReader::new(File::open(path).or_machine_fault(reading)?);
    let mut parsed = ParsedLines::default();
    let mut bytes = Vec::new();
    for line_number in 1.. {
        bytes.clear();
        let length = reader
            .read_until(b'\n', &mut bytes)
            .or_machine_fault(reading)?;
        if length == 0 {
            break;
        }
        if line_number == 1 {
            refuse_newer(path.display(), version_in(&bytes), VERSION)?;
        }
        parsed.add_line(line_number, &bytes);
    }
    Ok(parsed)
}

/// Reads only the version from a first line, since a newer version may have any shape.
fn version_in(first_line: &[u8]) -> Option<u64> {
    let fields: serde_json::Value = serde_json::from_slice(first_line).ok()?;
    fields["version"].as_u64()
}

/// The lines of a journal that could be parsed, and the numbers of those that could not.
#[derive(Default)]
struct ParsedLines {
    begin: Option<Begin>,
    lines: Vec<Line>,
    damaged_line_numbers: Vec<usize>,
}

impl ParsedLines {
    fn add_line(&mut self, line_number: usize, bytes: &[u8]) {
        let Ok(line) = serde_json::from_slice::<Line>(bytes) else {
            // A line without a newline is not damage: its writer was killed halfway through it.
            let is_complete = bytes.ends_with(b"\n");
            let is_blank = bytes.trim_ascii().is_empty();
            if is_complete && !is_blank {
                self.damaged_line_numbers.push(line_number);
            }
            return;
        };
        match line.record {
            Record::Begin(begin) if self.begin.is_none() => self.begin = Some(*begin),
            Record::Begin(_) => self.damaged_line_numbers.push(line_number),
            _ => self.lines.push(line),
        }
    }

    /// Completes a sentence that starts with the journal's path, if there is any damage.
    fn describe_damage(&self) -> Option<String> {
        if self.begin.is_none() {
            return Some("has no readable first line, so none of its results count".to_owned());
        }
        match self.damaged_line_numbers.as_slice() {
            [] => None,
            [only] => Some(format!("is damaged at line {only}")),
            [first, others @ ..] => Some(format!(
                "is damaged at line {first} and at {} more",
                others.len()
            )),
        }
    }
}
