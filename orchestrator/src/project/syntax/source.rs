//! A user's file as numbered lines, and the faults that any kind of file can have.

use std::sync::Arc;

use crate::error::{Diagnostic, Location};

/// How much of a line a message quotes.
const QUOTED_CHARS: usize = 2000;

pub struct Source<'a> {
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

    pub fn line(&self, number: u32) -> &'a str {
        number
            .checked_sub(1)
            .and_then(|index| self.lines.get(index as usize))
            .copied()
            .unwrap_or_default()
    }

    pub fn location(&self, line: u32) -> Location {
        let text = self.line(line);
        let text = &text[..text
            .char_indices()
            .nth(QUOTED_CHARS)
            .map_or(text.len(), |(at, _)| at)];
        Location {
            file: self.file.clone(),
            line,
            text: text.to_owned(),
        }
    }

    pub fn error(&self, line: u32, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(self.location(line))
    }

    /// Refuses a file that a merge or an editor has spoilt, before a parser misreads it.
    pub fn refuse_damage(&self) -> Result<(), Vec<Diagnostic>> {
        if self.text.contains('\0') {
            return Err(vec![
                self.error(0, "holds NUL bytes, so it is not UTF-8 text")
                    .help("save it as UTF-8"),
            ]);
        }
        let markers = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];
        let conflicts = self
            .lines()
            .filter(|(_, line)| markers.iter().any(|marker| line.starts_with(marker)));
        none(
            conflicts
                .map(|(line, _)| {
                    self.error(line, "a merge-conflict marker")
                        .help("finish the merge")
                })
                .collect(),
        )
    }

    /// TensorRT-LLM renders lists as Mako templates. Read as text, both sides of an `% if` would count.
    pub fn refuse_mako(&self) -> Result<(), Vec<Diagnostic>> {
        let refuse = |(line, _)| {
            self.error(line, "a Mako directive: lists are not rendered as templates")
                .help("write the lines out, and choose between them with a `condition` or a `full:SCOPE/`")
        };
        none(
            self.lines()
                .filter(|(_, line)| is_mako(line.trim_start()))
                .map(refuse)
                .collect(),
        )
    }
}

fn is_mako(line: &str) -> bool {
    let control = line.starts_with('%') && !line.starts_with("%YAML") && !line.starts_with("%TAG");
    // A test's parameters, a reason or a comment may hold anything.
    let substitution = line
        .find("${")
        .is_some_and(|at| !line[..at].contains(['[', '(', '#']));
    control || substitution || line.starts_with("<%") || line.starts_with("</%")
}

/// Succeeds when there is nothing to report; otherwise reports in the order of the files' lines.
pub fn none(mut errors: Vec<Diagnostic>) -> Result<(), Vec<Diagnostic>> {
    errors.sort_by(|a, b| a.location.cmp(&b.location));
    errors.dedup();
    if errors.is_empty() {
        Ok(())
    } else {
        Err(errors)
    }
}
