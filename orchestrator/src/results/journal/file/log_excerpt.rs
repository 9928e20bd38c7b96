//! Quotes a piece of a log, for reports.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::results::journal::span::{Span, stays_in_part_folder};

/// How much of the start of a long output is quoted.
pub const HEAD_BYTES: u64 = 16 << 10;
/// How much of the end of a long output is quoted.
pub const TAIL_BYTES: u64 = 48 << 10;

/// The text of a span, or only its head and tail if it is long.
///
/// If the log cannot be read, the result is a line that says why.
pub fn excerpt(part_folder: &Path, span: &Span) -> String {
    read_span(part_folder, span)
        .unwrap_or_else(|cause| format!("[cannot read {}: {cause}]\n", span.file))
}

fn read_span(part_folder: &Path, span: &Span) -> io::Result<String> {
    if !stays_in_part_folder(&span.file) {
        return Err(io::Error::other("it lies outside the part's folder"));
    }
    let log = File::open(part_folder.join(&span.file))?;
    let end = span.end.min(log.metadata()?.len());
    let length = end.saturating_sub(span.start);
    if length <= HEAD_BYTES + TAIL_BYTES {
        return read_text_at(&log, span.start, length);
    }
    let head = read_text_at(&log, span.start, HEAD_BYTES)?;
    let tail = read_text_at(&log, end - TAIL_BYTES, TAIL_BYTES)?;
    let omitted = length - HEAD_BYTES - TAIL_BYTES;
    Ok(format!(
        "{head}\n[{omitted} bytes left out; see {}]\n{tail}",
        span.file
    ))
}

fn read_text_at(log: &File, offset: u64, length: u64) -> io::Result<String> {
    let mut bytes = vec![0; length as usize];
    log.read_exact_at(&mut bytes, offset)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
