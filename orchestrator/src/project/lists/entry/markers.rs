//! Parses the markers after an entry's name, such as `TIMEOUT (90) ISOLATION SKIP (reason)`.

use std::time::Duration;

use serde::Serialize;

use super::groups::{chars_outside_groups, parentheses_length};
use crate::project::syntax::values::Time;

/// The options of a selector whose value may look like a marker, as in `-k SKIP`.
const OPTIONS_WITH_EXPRESSION: [&str; 3] = [" -k", " -m", " -E"];

/// The effect of a waiver on its tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// The test is not run.
    Skip,
    /// The test is run, and is expected to fail.
    Xfail,
    /// The test is run, but a failure does not make the run red.
    Unstable,
}

/// A `SKIP`, `XFAIL` or `UNSTABLE` marker on an entry's own line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlineWaiver {
    pub action: Action,
    pub reason: Option<String>,
}

/// A keyword that may follow an entry's name.
#[derive(Clone, Copy)]
pub enum Marker {
    Timeout,
    Isolation,
    Waiver(Action),
}

impl Marker {
    pub const ALL: [Self; 5] = [
        Self::Timeout,
        Self::Isolation,
        Self::Waiver(Action::Skip),
        Self::Waiver(Action::Xfail),
        Self::Waiver(Action::Unstable),
    ];

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Timeout => "TIMEOUT",
            Self::Isolation => "ISOLATION",
            Self::Waiver(Action::Skip) => "SKIP",
            Self::Waiver(Action::Xfail) => "XFAIL",
            Self::Waiver(Action::Unstable) => "UNSTABLE",
        }
    }
}

/// The combined meaning of all the markers on a line.
#[derive(Default)]
pub struct Markers {
    pub timeout: Option<Duration>,
    pub isolation: bool,
    pub waiver: Option<InlineWaiver>,
}

/// Splits a line that has no comment into its name and its markers.
///
/// A name may have spaces, as a selector does. The name ends at the first space that is outside
/// every group and is followed by a marker.
pub fn split_markers(line: &str) -> Result<(&str, Markers), String> {
    // Most lines are a bare id, and need no search for groups.
    if !line.contains(char::is_whitespace) {
        return Ok((line, Markers::default()));
    }
    for (offset, c) in chars_outside_groups(line) {
        if !c.is_whitespace() {
            continue;
        }
        let name = line[..offset].trim_end();
        let rest = line[offset..].trim_start();
        if take_marker(rest).is_none() || ends_with_option(name) {
            continue;
        }
        match parse_markers(rest) {
            Ok(markers) => return Ok((name, markers)),
            // The supposed marker is inside the test's parameters, as in `t[a] SKIP b]`.
            Err(_) if name.contains('[') && closes_earlier_bracket(rest) => continue,
            Err(cause) => return Err(cause),
        }
    }
    Ok((line, Markers::default()))
}

fn ends_with_option(name: &str) -> bool {
    OPTIONS_WITH_EXPRESSION
        .iter()
        .any(|option| name.ends_with(option))
}

/// Whether the text has a `]` with no `[` before it.
fn closes_earlier_bracket(text: &str) -> bool {
    match text.split_once(']') {
        Some((before, _)) => !before.contains('['),
        None => false,
    }
}

/// Parses markers that are separated by spaces or commas, up to the end of the text.
fn parse_markers(mut text: &str) -> Result<Markers, String> {
    let mut markers = Markers::default();
    let mut last_marker_had_argument = false;
    while !text.is_empty() {
        if let Some((marker, after_marker)) = take_marker(text) {
            let (argument, after_argument) = take_argument(marker, after_marker)?;
            markers.add(marker, argument)?;
            last_marker_had_argument = argument.is_some();
            text = after_argument;
        } else if last_marker_had_argument && !closes_earlier_bracket(text) {
            // TensorRT-LLM ignores other words after an argument, so skip one word.
            text = text.trim_start_matches(|c: char| !c.is_whitespace());
        } else {
            return Err(format!(
                "`{text}` follows a marker, but is not in parentheses"
            ));
        }
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == ',');
    }
    Ok(markers)
}

/// The marker at the start of `text`, and the text after it. A marker must be in upper case, unless
/// an argument follows it.
fn take_marker(text: &str) -> Option<(Marker, &str)> {
    let word_end = text
        .find(|c: char| c.is_whitespace() || c == '(' || c == ',')
        .unwrap_or(text.len());
    let (word, rest) = text.split_at(word_end);
    let rest = rest.trim_start();
    let has_argument = rest.starts_with('(');
    for marker in Marker::ALL {
        let keyword = marker.keyword();
        if word == keyword || (has_argument && word.eq_ignore_ascii_case(keyword)) {
            return Some((marker, rest));
        }
    }
    None
}

/// The argument in parentheses at the start of `text`, if there is one, and the text after it.
fn take_argument(marker: Marker, text: &str) -> Result<(Option<&str>, &str), String> {
    if !text.starts_with('(') {
        return Ok((None, text));
    }
    let keyword = marker.keyword();
    let Some(length) = parentheses_length(text) else {
        return Err(format!("the `(` after {keyword} has no `)`"));
    };
    let argument = text[1..length - 1].trim();
    if argument.is_empty() {
        return Err(format!("the parentheses after {keyword} are empty"));
    }
    Ok((Some(argument), &text[length..]))
}

impl Markers {
    fn add(&mut self, marker: Marker, argument: Option<&str>) -> Result<(), String> {
        match marker {
            Marker::Timeout => self.add_timeout(argument),
            Marker::Isolation => {
                self.isolation = true;
                Ok(())
            }
            Marker::Waiver(action) => self.add_waiver(action, argument),
        }
    }

    fn add_timeout(&mut self, argument: Option<&str>) -> Result<(), String> {
        let Some(argument) = argument else {
            return Err("TIMEOUT needs its minutes in parentheses".into());
        };
        let timeout = parse_timeout(argument)?;
        if self.timeout.is_some() {
            return Err("TIMEOUT appears twice".into());
        }
        self.timeout = Some(timeout);
        Ok(())
    }

    fn add_waiver(&mut self, action: Action, reason: Option<&str>) -> Result<(), String> {
        if let Some(earlier) = &self.waiver {
            if earlier.action != action {
                return Err("a line takes one of SKIP, XFAIL and UNSTABLE".into());
            }
            // The same marker was pasted twice. The first reason is kept.
            if earlier.reason.is_some() {
                return Ok(());
            }
        }
        let reason = reason.map(str::to_owned);
        self.waiver = Some(InlineWaiver { action, reason });
        Ok(())
    }
}

/// Parses a time with a unit, or a bare whole number of minutes.
fn parse_timeout(text: &str) -> Result<Duration, String> {
    let is_bare_number = text.bytes().all(|byte| byte.is_ascii_digit());
    let implied_unit = if is_bare_number { "m" } else { "" };
    match format!("{text}{implied_unit}").parse() {
        Ok(Time(time)) if !time.is_zero() => Ok(time),
        _ => Err(format!(
            "TIMEOUT takes whole minutes or a time such as 30s, above 0 and up to 30 days, \
             not `{text}`"
        )),
    }
}
