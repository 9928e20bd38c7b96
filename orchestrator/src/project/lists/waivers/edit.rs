//! Adds and removes lines of the waivers file, and leaves all its other text as it is.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::{Waiver, Waivers};
use crate::error::Diagnostic;
use crate::project::lists::entry::{Action, Marker};

/// What a new line is to say.
pub struct NewWaiver {
    pub name: String,
    pub action: Action,
    pub reason: String,
    pub scope: Option<String>,
    pub until: Option<Date>,
}

impl NewWaiver {
    /// Returns the line, and what it means. Fails unless that is just what was asked for.
    pub fn to_line(&self) -> Result<(String, Waiver), Diagnostic> {
        let mut reason = self.reason.trim().to_owned();
        if reason.is_empty() {
            return Err(Diagnostic::new("--reason is empty").help("say why, or link to the bug"));
        }
        if let Some(day) = self.until {
            reason += &format!(", until {day}");
        }
        let scope = self.scope.as_ref().map(|scope| format!("full:{scope}/"));
        let keyword = Marker::Waiver(self.action).keyword();
        let line = format!(
            "{}{} {keyword} ({reason})",
            scope.unwrap_or_default(),
            self.name
        );

        let read_back =
            Waivers::parse("the new line", &line).map_err(|mut errors| errors.remove(0))?;
        match &read_back.all[..] {
            [waiver] if !line.contains(['\n', '\r']) && self.is_said_by(waiver, &reason) => {
                Ok((line, waiver.clone()))
            }
            _ => Err(Diagnostic::new(format!(
                "the line {line:?} would not be read as it is meant"
            ))
            .help("give a reason of one line, with balanced parentheses and one date at most")),
        }
    }

    fn is_said_by(&self, waiver: &Waiver, reason: &str) -> bool {
        waiver.name == self.name
            && waiver.scope == self.scope
            && waiver.action == self.action
            && waiver.reason.as_deref() == Some(reason)
            && (self.until.is_none() || waiver.until == self.until)
    }
}

/// The lines with their endings, numbered as the parser numbers them.
fn lines_with_endings(text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find(['\n', '\r']) {
        let ending = if rest[start..].starts_with("\r\n") {
            2
        } else {
            1
        };
        let (line, after) = rest.split_at(start + ending);
        lines.push(line);
        rest = after;
    }
    lines.extend((!rest.is_empty()).then_some(rest));
    lines
}

/// Appends a line, which ends as the file's first line does.
pub fn with_line(text: &str, line: &str) -> String {
    let first_line = lines_with_endings(text)
        .first()
        .copied()
        .unwrap_or_default();
    let endings = ["\r\n", "\n", "\r"];
    let ending = endings
        .into_iter()
        .find(|ending| first_line.ends_with(ending))
        .unwrap_or("\n");
    let lacks_last_ending = !text.is_empty() && !text.ends_with(['\n', '\r']);
    let separator = if lacks_last_ending { ending } else { "" };
    format!("{text}{separator}{line}{ending}")
}

/// Removes the lines with these numbers, counted from 1.
pub fn without_lines(text: &str, numbers: &BTreeSet<u32>) -> String {
    let lines = (1..).zip(lines_with_endings(text));
    let kept = lines.filter(|(number, _)| !numbers.contains(number));
    kept.map(|(_, line)| line).collect()
}
