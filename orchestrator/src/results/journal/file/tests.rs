//! Tests of writing and reading journals, and of quoting logs.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::log_excerpt::{HEAD_BYTES, TAIL_BYTES};
use super::{Writer, excerpt, read_run};
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::{Begin, Line, Record, VERSION};
use crate::results::journal::span::Span;
use crate::results::run_folder::RunFolder;

fn start(test: &str) -> Line {
    Line {
        at: 1.0,
        record: Record::Start { test: test.into() },
    }
}

/// Returns the path of the journal.
fn write_journal(run: &Path, part: &str, lines: &[Line]) -> PathBuf {
    let begin = Begin {
        version: VERSION,
        part: part.into(),
        ..Begin::default()
    };
    let mut writer = Writer::create(&run.join(part), begin).unwrap();
    for line in lines {
        writer.append(line);
    }
    writer.flush().unwrap();
    run.join(part).join(RunFolder::JOURNAL)
}

fn damage_message(journal: &Journal) -> Option<&str> {
    let error = journal
        .faults()
        .find(|fault| fault.severity == Severity::Error)?;
    Some(&error.message)
}

fn span(file: &str, start: u64, end: u64) -> Span {
    Span {
        file: file.into(),
        start,
        end,
    }
}

#[test]
fn parts_come_back_in_numeric_order_or_alone() {
    let run = tempfile::tempdir().unwrap();
    for part in ["part10", "part2", "partly"] {
        write_journal(run.path(), part, &[start("a\n\"b")]);
    }
    let journals = read_run(run.path()).unwrap();
    let names: Vec<_> = journals.iter().map(|journal| &journal.begin.part).collect();
    assert_eq!(names, ["part2", "part10"]);
    assert_eq!(journals[0].lines, [start("a\n\"b")]);
    assert_eq!(read_run(&run.path().join("part2")).unwrap(), journals[..1]);
}

#[test]
fn a_journal_cut_at_any_byte_keeps_its_whole_lines() {
    let run = tempfile::tempdir().unwrap();
    let lines = [start("é"), start("b")];
    let path = write_journal(run.path(), "part0", &lines);
    let bytes = fs::read(&path).unwrap();
    for cut in 0..bytes.len() {
        fs::write(&path, &bytes[..cut]).unwrap();
        let journal = read_run(run.path()).unwrap().remove(0);
        // A line that lacks only its newline is still readable, so the byte at the cut counts.
        let whole_lines = bytes[..=cut].iter().filter(|&&byte| byte == b'\n').count();
        if whole_lines == 0 {
            let message = damage_message(&journal).unwrap();
            assert!(message.contains("no readable first line"));
        } else {
            assert_eq!(journal.lines, lines[..whole_lines - 1]);
        }
    }
}

#[test]
fn damage_is_named_and_the_other_lines_stay() {
    let run = tempfile::tempdir().unwrap();
    let path = write_journal(run.path(), "part0", &[start("a"), start("b")]);
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, text.replace("\"a\"", "\0\0").replace('\n', "\r\n\n")).unwrap();
    let journal = read_run(run.path()).unwrap().remove(0);
    assert_eq!(journal.lines[0], start("b"));
    let message = damage_message(&journal).unwrap();
    assert!(message.ends_with("journal.jsonl is damaged at line 3"));
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let run = tempfile::tempdir().unwrap();
    let path = write_journal(run.path(), "part0", &[]);
    fs::write(path, "{\"version\": 2, \"shape\": \"unknown\"}\n").unwrap();
    let message = read_run(run.path()).unwrap_err().to_string();
    assert!(
        message.contains("part0/journal.jsonl has version 2"),
        "{message}"
    );
}

#[test]
fn an_excerpt_of_gigabytes_reads_only_its_head_and_tail() {
    let part = tempfile::tempdir().unwrap();
    let log = File::create(part.path().join("log")).unwrap();
    let end = 8 << 30;
    log.write_all_at(b"before head", 0).unwrap();
    log.write_all_at(b"tail after", end - 4).unwrap();
    let text = excerpt(part.path(), &span("log", 7, end));
    assert!(text.starts_with("head") && text.ends_with("tail"));
    assert!(text.contains(&format!(
        "[{} bytes left out; see log]",
        end - 7 - HEAD_BYTES - TAIL_BYTES
    )));
}

#[test]
fn a_span_that_does_not_fit_its_log_gives_what_there_is() {
    let part = tempfile::tempdir().unwrap();
    fs::write(part.path().join("log"), b"ab\xff").unwrap();
    let read = |file: &str, start, end| excerpt(part.path(), &span(file, start, end));
    assert_eq!(read("log", 1, 99), "b\u{fffd}");
    assert_eq!(read("log", 50, 2), "");
    assert!(read("gone", 0, 1).starts_with("[cannot read gone: "));
    assert!(read("../log", 0, 1).contains("outside the part's folder"));
}
