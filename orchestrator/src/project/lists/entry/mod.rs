//! Parses one line of a list or of the waivers file:
//!
//! ```text
//! [full:SCOPE/]NAME [MARKER [(ARGUMENT)]]... [# comment]
//! ```
//!
//! A test's parameters may hold any text, even unbalanced brackets and the words of markers. So
//! markers and comments count only outside brackets, parentheses and quotes, which `groups` finds.
//! A few ids still look like a name with markers, and for those an entry keeps its `raw` text.

mod groups;
mod markers;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::markers::{Markers, split_markers};
use crate::error::{Diagnostic, Location};
use crate::project::syntax::selector::{Selector, is_id_with_parameters};

pub use groups::without_comment;
pub use markers::{Action, InlineWaiver, Marker};

const MAX_LINE_BYTES: usize = 16 * 1024;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A line that names a test or selects several, or a registration that stands for such a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// A test id or a selector, without the scope, the markers and the comment.
    pub text: String,
    /// The whole line, trimmed. If a collected test has exactly this id, the entry means that test,
    /// and has no markers.
    pub raw: String,
    /// The SCOPE of `full:SCOPE/`, which limits the entry to some stages.
    pub scope: Option<String>,
    /// The argument of the `TIMEOUT` marker, or else of a selector's `--timeout`.
    pub timeout: Option<Duration>,
    /// Whether the line has the `ISOLATION` marker.
    pub isolation: bool,
    /// The line's `SKIP`, `XFAIL` or `UNSTABLE` marker, with its reason.
    pub waiver: Option<InlineWaiver>,
    /// A registration's estimate of how long its file takes. A line of a list has none.
    pub est_time: Option<Duration>,
    pub location: Location,
}

impl Entry {
    /// Parses a line. A blank line or a comment gives `None`.
    pub fn parse(line: &str, location: Location) -> Result<Option<Self>, Diagnostic> {
        let error = |message: String| Diagnostic::new(message).at(location.clone());
        // Concatenating files leaves their byte-order marks at the start of lines.
        let raw = line.trim_start_matches(BYTE_ORDER_MARK).trim();
        if raw.len() > MAX_LINE_BYTES {
            let message = format!("the line is longer than the limit of {MAX_LINE_BYTES} bytes");
            return Err(error(message));
        }
        let content = without_comment(raw);
        if content.is_empty() {
            return Ok(None);
        }
        if content.contains(['\n', '\r']) {
            return Err(error("an entry holds a line break".into()).help("write one entry a line"));
        }
        let (scoped_name, markers) = match split_markers(content) {
            Ok(name_and_markers) => name_and_markers,
            Err(_) if may_be_one_id(raw) => (content, Markers::default()),
            Err(cause) => {
                let help = "markers are TIMEOUT (90), ISOLATION, SKIP (reason), XFAIL (reason), \
                            UNSTABLE (reason)";
                return Err(error(cause).help(help));
            }
        };
        let (scope, name) = split_scope(scoped_name).map_err(error)?;
        Ok(Some(Self {
            text: name.to_owned(),
            raw: raw.to_owned(),
            scope: scope.map(str::to_owned),
            timeout: markers.timeout.or_else(|| timeout_option(name)),
            isolation: markers.isolation,
            waiver: markers.waiver,
            est_time: None,
            location,
        }))
    }

    /// The line as it is listed, with its scope and markers but without its comment.
    pub fn as_listed(&self) -> &str {
        without_comment(&self.raw)
    }
}

/// A selector's mistakes are reported when it is resolved, and not here.
fn timeout_option(name: &str) -> Option<Duration> {
    if !name.contains("--timeout") || is_id_with_parameters(name) {
        return None;
    }
    Selector::parse(name).ok()?.timeout
}

/// Whether the whole line could be one test id with parameters, as `t[a] SKIP [b]` could. Such a
/// line is not an error yet, because only collection can show whether that test exists.
fn may_be_one_id(raw: &str) -> bool {
    let first_word = raw.split_whitespace().next().unwrap_or_default();
    first_word.contains('[') && raw.ends_with(']')
}

/// Splits `full:SCOPE/NAME` into the scope, if there is one, and the name.
fn split_scope(text: &str) -> Result<(Option<&str>, &str), String> {
    let Some(after_keyword) = text.strip_prefix("full:") else {
        return Ok((None, text));
    };
    // `full::test` is a test in a module that is named `full`.
    if after_keyword.starts_with(':') {
        return Ok((None, text));
    }
    let (scope, name) = after_keyword.split_once('/').unwrap_or_default();
    let scope = scope.trim();
    let name = name.trim_start();
    if scope.is_empty() || name.is_empty() {
        return Err("a scope is written `full:SCOPE/NAME`".into());
    }
    Ok((Some(scope), name))
}
