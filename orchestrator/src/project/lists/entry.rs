//! One line of a list or of the waivers: `[full:SCOPE/]NAME [MARKER [(ARGUMENT)]]... [# comment]`.
//!
//! A test's parameters may hold anything, unbalanced brackets and marker words included. So markers and
//! comments count only outside brackets, parentheses and quotes, and an entry keeps its `raw` text for
//! the few ids that still look like something else.

use std::time::Duration;

use serde::Serialize;

use crate::error::{Diagnostic, Location};
use crate::project::syntax::values::Time;

const MAX_BYTES: usize = 16 * 1024;
pub const MARKERS: [&str; 5] = ["TIMEOUT", "ISOLATION", "SKIP", "XFAIL", "UNSTABLE"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Not run.
    Skip,
    /// Run, and expected to fail.
    Xfail,
    /// Run, but a failure is not red.
    Unstable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// A test id or a selector, without scope, markers or comment.
    pub text: String,
    /// Everything that was listed. If this is a collected id, the entry is that test and has no markers.
    pub raw: String,
    /// From `full:SCOPE/`.
    pub scope: Option<String>,
    pub timeout: Option<Duration>,
    pub isolation: bool,
    /// An inline `SKIP`, `XFAIL` or `UNSTABLE`, with its reason.
    pub waiver: Option<(Action, Option<String>)>,
    /// What a registration says that its file takes. A line of a list has none.
    pub est_time: Option<Duration>,
    pub location: Location,
}

#[derive(Default)]
struct Markers {
    timeout: Option<Duration>,
    isolation: bool,
    waiver: Option<(Action, Option<String>)>,
}

impl Entry {
    /// `None` for a blank line or a comment.
    pub fn parse(raw: &str, location: Location) -> Result<Option<Self>, Diagnostic> {
        let refuse = |message: String| Diagnostic::new(message).at(location.clone());
        // Joining files leaves byte-order marks at the start of lines.
        let raw = raw.trim_start_matches('\u{feff}').trim();
        if raw.len() > MAX_BYTES {
            return Err(refuse(format!(
                "the line is longer than the limit of {MAX_BYTES} bytes"
            )));
        }
        let line = without_comment(raw);
        if line.is_empty() {
            return Ok(None);
        }
        if line.contains(['\n', '\r']) {
            return Err(refuse("an entry holds a line break".into()).help("write one entry a line"));
        }
        let split = split_markers(line).or_else(|cause| {
            may_be_id(raw)
                .then(|| (line, Markers::default()))
                .ok_or(cause)
        });
        let (name, Markers { timeout, isolation, waiver }) = split.map_err(|cause| {
            refuse(cause).help("markers are TIMEOUT (90), ISOLATION, SKIP (reason), XFAIL (reason), UNSTABLE (reason)")
        })?;
        let (scope, text) = split_scope(name).map_err(refuse)?;
        Ok(Some(Self {
            text: text.into(),
            raw: raw.into(),
            scope,
            timeout,
            isolation,
            waiver,
            est_time: None,
            location,
        }))
    }

    /// As listed, with scope and markers but no comment.
    pub fn listed(&self) -> &str {
        without_comment(&self.raw)
    }
}

/// Whether all of it could be one id with parameters, as `t[a] SKIP [b]` is. Only collection can tell.
fn may_be_id(raw: &str) -> bool {
    raw.ends_with(']')
        && raw
            .split_whitespace()
            .next()
            .is_some_and(|word| word.contains('['))
}

pub fn without_comment(line: &str) -> &str {
    let comment = line
        .contains('#')
        .then(|| outside_groups(line).find(|(_, c)| *c == '#'))
        .flatten();
    line[..comment.map_or(line.len(), |(at, _)| at)].trim_end()
}

/// The characters that are outside brackets, parentheses and quotes. An opener that never closes is text.
fn outside_groups(line: &str) -> impl Iterator<Item = (usize, char)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, rest) = (next, &line[next..]);
        let c = rest.chars().next()?;
        let starts_word =
            || line[..at].ends_with(|c: char| !c.is_alphanumeric()) || line[..at].ends_with("-k");
        let group = match c {
            '[' => group_length(rest, '[', ']', ends_word),
            '(' => group_length(rest, '(', ')', |_| true),
            '"' | '\'' if at == 0 || starts_word() => rest[1..].find(c).map(|inside| inside + 2),
            _ => None,
        };
        next += group.unwrap_or(c.len_utf8());
        Some((at, c))
    })
}

/// The length of the group that `text` opens: up to the closer that balances it, or else the first that may end it.
fn group_length(text: &str, open: char, close: char, may_end: fn(&str) -> bool) -> Option<usize> {
    let (mut depth, mut first) = (0, None);
    for (at, bracket) in text.match_indices([open, close]) {
        depth += if bracket.starts_with(open) { 1 } else { -1 };
        if bracket.starts_with(close) && may_end(&text[at + 1..]) {
            if depth <= 0 {
                return Some(at + 1);
            }
            first = first.or(Some(at + 1));
        }
    }
    first
}

fn ends_word(rest: &str) -> bool {
    rest.chars()
        .next()
        .is_none_or(|c| c.is_whitespace() || c == '#')
}

fn split_markers(line: &str) -> Result<(&str, Markers), String> {
    let blanks = line
        .contains(char::is_whitespace)
        .then(|| outside_groups(line))
        .into_iter()
        .flatten();
    for (at, _) in blanks.filter(|(_, c)| c.is_whitespace()) {
        let (name, rest) = (line[..at].trim_end(), line[at..].trim_start());
        // In `-k SKIP`, the word is the option's value.
        if marker(rest).is_none()
            || [" -k", " -m", " -E"]
                .iter()
                .any(|option| name.ends_with(option))
        {
            continue;
        }
        match markers(rest) {
            Ok(markers) => return Ok((name, markers)),
            // Still inside parameters such as `[a] SKIP b]`.
            Err(_) if name.contains('[') && closes_a_bracket(rest) => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok((line, Markers::default()))
}

fn closes_a_bracket(text: &str) -> bool {
    text.find(']').is_some_and(|at| !text[..at].contains('['))
}

/// The marker that `text` starts with, and what follows it. With an argument, any case will do.
fn marker(text: &str) -> Option<(&'static str, &str)> {
    let (word, rest) = text.split_at(
        text.find(|c: char| c.is_whitespace() || "(,".contains(c))
            .unwrap_or(text.len()),
    );
    let rest = rest.trim_start();
    let is = |marker: &str| {
        word == marker || (rest.starts_with('(') && word.eq_ignore_ascii_case(marker))
    };
    Some((MARKERS.into_iter().find(|marker| is(marker))?, rest))
}

fn markers(mut text: &str) -> Result<Markers, String> {
    let mut markers = Markers::default();
    let mut after_argument = false;
    while !text.is_empty() {
        let rest = if let Some((word, rest)) = marker(text) {
            let (argument, rest) = argument(word, rest)?;
            markers.add(word, argument)?;
            after_argument = argument.is_some();
            rest
        } else if after_argument && !closes_a_bracket(text) {
            // TensorRT-LLM ignores text after an argument.
            text.trim_start_matches(|c: char| !c.is_whitespace())
        } else {
            return Err(format!(
                "`{text}` follows a marker, but is not in parentheses"
            ));
        };
        text = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',');
    }
    Ok(markers)
}

fn argument<'a>(marker: &str, text: &'a str) -> Result<(Option<&'a str>, &'a str), String> {
    if !text.starts_with('(') {
        return Ok((None, text));
    }
    let length = group_length(text, '(', ')', |_| true)
        .ok_or_else(|| format!("the `(` after {marker} has no `)`"))?;
    Ok((Some(text[1..length - 1].trim()), &text[length..]))
}

impl Markers {
    fn add(&mut self, marker: &str, argument: Option<&str>) -> Result<(), String> {
        let action = match (marker, argument) {
            (_, Some("")) => return Err(format!("the parentheses after {marker} are empty")),
            ("ISOLATION", _) => {
                self.isolation = true;
                return Ok(());
            }
            ("TIMEOUT", None) => return Err("TIMEOUT needs its minutes in parentheses".into()),
            ("TIMEOUT", Some(time)) => {
                let earlier = self.timeout.replace(timeout(time)?);
                return earlier.map_or(Ok(()), |_| Err("TIMEOUT appears twice".into()));
            }
            ("SKIP", _) => Action::Skip,
            ("XFAIL", _) => Action::Xfail,
            _ => Action::Unstable,
        };
        match self.waiver.replace((action, argument.map(str::to_owned))) {
            Some((earlier, _)) if earlier != action => {
                Err("a line takes one of SKIP, XFAIL and UNSTABLE".into())
            }
            // Pasted twice: the first reason stands.
            Some(earlier @ (_, Some(_))) => {
                self.waiver = Some(earlier);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let unit = if text.bytes().all(|byte| byte.is_ascii_digit()) {
        "m"
    } else {
        ""
    };
    match format!("{text}{unit}").parse() {
        Ok(Time(time)) if !time.is_zero() => Ok(time),
        _ => Err(format!(
            "TIMEOUT takes whole minutes or a time such as 30s, above 0 and up to 30 days, not `{text}`"
        )),
    }
}

fn split_scope(name: &str) -> Result<(Option<String>, &str), String> {
    let Some(scoped) = name
        .strip_prefix("full:")
        .filter(|rest| !rest.starts_with(':'))
    else {
        return Ok((None, name));
    };
    match scoped
        .split_once('/')
        .map(|(scope, text)| (scope.trim(), text.trim_start()))
    {
        Some((scope, text)) if !scope.is_empty() && !text.is_empty() => {
            Ok((Some(scope.to_owned()), text))
        }
        _ => Err("a scope is written `full:SCOPE/NAME`".into()),
    }
}
