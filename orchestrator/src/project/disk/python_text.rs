//! Reads source files leniently: neither an unreadable file nor an invalid byte is an error.

use std::path::Path;

use crate::host::text::decode;

/// The file's text, with every line ending turned into `\n`, as Python does.
pub fn read_source_text(file: &Path) -> Option<String> {
    let bytes = std::fs::read(file).ok()?;
    let text = decode(&bytes).text;
    if text.contains('\r') {
        Some(text.replace("\r\n", "\n").replace('\r', "\n"))
    } else {
        Some(text.into_owned())
    }
}

/// Whether the file can be read, and contains one of these strings.
pub fn file_contains_any(file: &Path, needles: &[&str]) -> bool {
    read_source_text(file).is_some_and(|text| needles.iter().any(|needle| text.contains(needle)))
}
