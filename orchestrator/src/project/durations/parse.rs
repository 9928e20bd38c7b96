//! Parses a durations file, in ci-run's own format or in either of pytest-split's.
//!
//! The visitors here check each time as it is read, while its key and line are still known. That
//! lets an error name both.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{
    self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor,
};

use super::keys::without_wrapper;
use super::recorded::{Durations, VERSION};
use crate::error::{Diagnostic, Location};
use crate::project::syntax::source::Source;

/// About 116 days. A larger value must be a timestamp, or be in another unit.
const MAX_SECONDS: f64 = 1e7;
const FORMAT_HELP: &str = concat!(
    r#"durations are {"ID": SECONDS} or "#,
    r#"{"version": 1, "tests": {"ID": SECONDS}, "setup": {"GROUP": SECONDS}}"#
);
/// A whole file is often on one line, so an error quotes only this many bytes around its column.
const QUOTED_BYTES_BEFORE: usize = 200;
const QUOTED_BYTES_AFTER: usize = 40;

/// The version is read first, on its own, because the rest of a newer file may have any shape.
#[derive(Deserialize)]
struct VersionOnly {
    version: Option<serde_json::Value>,
}

/// A file in ci-run's own format.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VersionedFile {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    #[serde(default)]
    tests: Table,
    #[serde(default)]
    setup: Table,
}

impl Durations {
    /// Parses a file in ci-run's own format, which has a `version`, or in either of pytest-split's.
    /// A blank file has no times.
    pub fn parse(file_name: &str, text: &str) -> Result<Self, Diagnostic> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let explain = |cause| explain_json_error(file_name, text, &cause);
        let Some(version) = read_version(text).map_err(explain)? else {
            let Table(tests) = serde_json::from_str(text).map_err(explain)?;
            return Ok(Self::of_tests(tests));
        };
        if version != VERSION {
            return Err(unsupported_version(file_name, &version));
        }
        let file: VersionedFile = serde_json::from_str(text).map_err(explain)?;
        Ok(Self {
            tests: file.tests.0,
            setup: file.setup.0,
        })
    }
}

fn read_version(text: &str) -> serde_json::Result<Option<serde_json::Value>> {
    let is_object = text.trim_start().starts_with('{');
    if !is_object {
        return Ok(None);
    }
    let file: VersionOnly = serde_json::from_str(text)?;
    Ok(file.version)
}

fn unsupported_version(file_name: &str, version: &serde_json::Value) -> Diagnostic {
    let message =
        format!("these durations have version {version}, and this ci-run reads version {VERSION}");
    let is_newer = version.as_u64().is_some_and(|number| number > VERSION);
    let help = if is_newer {
        "use a newer ci-run, or delete the file and record it again"
    } else {
        FORMAT_HELP
    };
    let whole_file = Location::whole_file(file_name);
    Diagnostic::new(message).at(whole_file).help(help)
}

fn explain_json_error(file_name: &str, text: &str, cause: &serde_json::Error) -> Diagnostic {
    // If the file is corrupted, for example by a merge conflict, the JSON error is only a symptom.
    if let Err(errors) = Source::new(file_name, text).check_not_corrupted()
        && let Some(first_error) = errors.into_iter().next()
    {
        return first_error;
    }
    let mut message = message_without_position(cause);
    if !cause.is_data() {
        message = format!("not valid JSON: {message}");
    }
    let location = Location {
        file: file_name.into(),
        line: cause.line() as u32,
        text: excerpt_around(text, cause),
    };
    Diagnostic::new(message).at(location).help(FORMAT_HELP)
}

/// serde_json appends the position to its message, and offers no way to get the message alone.
fn message_without_position(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    let position = format!(" at line {} column {}", cause.line(), cause.column());
    message
        .strip_suffix(&position)
        .unwrap_or(&message)
        .to_owned()
}

fn excerpt_around(text: &str, cause: &serde_json::Error) -> String {
    let line_index = cause.line().saturating_sub(1);
    let line = text.lines().nth(line_index).unwrap_or_default();
    let start = cause.column().saturating_sub(QUOTED_BYTES_BEFORE);
    let end = cause.column() + QUOTED_BYTES_AFTER;
    line.char_indices()
        .filter(|(offset, _)| (start..end).contains(offset))
        .map(|(_, c)| c)
        .collect()
}

/// Seconds by key, read from a JSON object or from a list of `[key, seconds]` pairs. An empty table
/// serves as the visitor that fills it.
#[derive(Default)]
struct Table(BTreeMap<String, f64>);

impl Table {
    fn insert(&mut self, key: &str, seconds: f64) {
        self.0.insert(without_wrapper(key).to_owned(), seconds);
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Table::default())
    }
}

impl<'de> Visitor<'de> for Table {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of seconds")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let seconds = map.next_value_seed(SecondsReader { key: &key })?;
            self.insert(&key, seconds);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut pairs: A) -> Result<Self, A::Error> {
        while let Some((key, seconds)) = pairs.next_element_seed(PairReader)? {
            self.insert(&key, seconds);
        }
        Ok(self)
    }
}

/// Reads one `[key, seconds]` pair.
struct PairReader;

impl<'de> DeserializeSeed<'de> for PairReader {
    type Value = (String, f64);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for PairReader {
    type Value = (String, f64);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a pair of an id and its seconds")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<Self::Value, A::Error> {
        let key: String = pair
            .next_element()?
            .ok_or_else(|| de::Error::invalid_length(0, &self))?;
        let seconds = pair
            .next_element_seed(SecondsReader { key: &key })?
            .ok_or_else(|| de::Error::invalid_length(1, &self))?;
        Ok((key, seconds))
    }
}

/// Reads the time of a key, and names that key if the time is wrong.
struct SecondsReader<'a> {
    key: &'a str,
}

impl<'de> DeserializeSeed<'de> for SecondsReader<'_> {
    type Value = f64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<f64, D::Error> {
        deserializer.deserialize_f64(self)
    }
}

impl Visitor<'_> for SecondsReader<'_> {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "seconds from 0 to {MAX_SECONDS} for `{}`", self.key)
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<f64, E> {
        if !(0.0..=MAX_SECONDS).contains(&seconds) {
            let found = seconds.to_string();
            return Err(E::invalid_value(Unexpected::Other(&found), &self));
        }
        // The range includes -0.0, which must not be written back with its sign.
        Ok(seconds.abs())
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<f64, E> {
        self.visit_f64(seconds as f64)
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<f64, E> {
        self.visit_f64(seconds as f64)
    }
}
