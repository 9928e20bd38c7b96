//! The text of a user's file as numbered lines, so that an error can name and quote its line.

use std::sync::Arc;

use crate::error::{Diagnostic, Location};

/// An error quotes at most this many characters of a line.
const MAX_QUOTED_CHARS: usize = 2000;
const CONFLICT_MARKERS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// A file's name and text. A line may end in LF, CRLF or a lone CR.
pub struct Source<'a> {
    /// The name that errors give the file.
    pub file: Arc<str>,
    pub text: &'a str,
    lines: Vec<&'a str>,
}

impl<'a> Source<'a> {
    pub fn new(file: &str, text: &'a str) -> Self {
        Self {
            file: file.into(),
            text,
            lines: text.lines().flat_map(|line| line.split('\r')).collect(),
        }
    }

    /// Each line with its number, counted from 1.
    pub fn lines(&self) -> impl Iterator<Item = (u32, &'a str)> {
        (1..).zip(self.lines.iter().copied())
    }

    /// The text of a line, or "" if the file has no line with that number.
    pub fn line(&self, number: u32) -> &'a str {
        let Some(index) = number.checked_sub(1) else {
            return "";
        };
        self.lines.get(index as usize).copied().unwrap_or_default()
    }

    /// The location of a line. Line 0 stands for the whole file.
    pub fn location(&self, line: u32) -> Location {
        let text = self.line(line);
        let quoted = match text.char_indices().nth(MAX_QUOTED_CHARS) {
            Some((end, _)) => &text[..end],
            None => text,
        };
        Location {
            file: self.file.clone(),
            line,
            text: quoted.to_owned(),
        }
    }

    pub fn error(&self, line: u32, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.location(line))
    }

    /// Rejects a file that has merge-conflict markers or the wrong encoding. A parser would misread
    /// such a file, or report only a symptom.
    pub fn check_not_corrupted(&self) -> Result<(), Vec<Diagnostic>> {
        if self.text.contains('\0') {
            let error = self.error(0, "holds NUL bytes, so it is not UTF-8 text");
            return Err(vec![error.help("save it as UTF-8")]);
        }
        let mut errors = Vec::new();
        for (line, text) in self.lines() {
            if is_conflict_marker(text) {
                let error = self.error(line, "a merge-conflict marker");
                errors.push(error.help("finish the merge"));
            }
        }
        fail_if_any(errors)
    }
}

fn is_conflict_marker(line: &str) -> bool {
    CONFLICT_MARKERS
        .iter()
        .any(|marker| line.starts_with(marker))
}

/// Succeeds if there are no errors. Otherwise fails with all of them, sorted by file and line, and
/// with consecutive duplicates removed.
pub fn fail_if_any(mut errors: Vec<Diagnostic>) -> Result<(), Vec<Diagnostic>> {
    errors.sort_by(|a, b| a.location.cmp(&b.location));
    errors.dedup();
    if errors.is_empty() {
        Ok(())
    } else {
        Err(errors)
    }
}
