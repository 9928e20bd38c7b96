//! Reads durations as a stream, so that a bad value is met while its key and line are known.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{
    self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor,
};

use super::{Durations, VERSION, unwrapped};
use crate::error::{Diagnostic, Location};
use crate::project::syntax::source::Source;

/// About 116 days. More is a timestamp or another unit.
const MAX_SECONDS: f64 = 1e7;
const FORMS: &str = r#"durations are {"ID": SECONDS} or {"version": 1, "tests": {"ID": SECONDS}, "setup": {"GROUP": SECONDS}}"#;

/// Read first and alone, since nothing else in a newer file need make sense to us.
#[derive(Deserialize)]
struct Head {
    version: Option<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ours {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    #[serde(default)]
    tests: Table,
    #[serde(default)]
    setup: Table,
}

pub fn parse(file_name: &str, text: &str) -> Result<Durations, Diagnostic> {
    if text.trim().is_empty() {
        return Ok(Durations::default());
    }
    let explain = |cause| diagnose(file_name, text, &cause);
    let is_object = text.trim_start().starts_with('{');
    let version = if is_object {
        serde_json::from_str::<Head>(text).map_err(explain)?.version
    } else {
        None
    };
    match version {
        None => {
            let Table(tests) = serde_json::from_str(text).map_err(explain)?;
            Ok(Durations {
                tests,
                setup: BTreeMap::new(),
            })
        }
        Some(version) if version == VERSION => {
            let Ours { tests, setup, .. } = serde_json::from_str(text).map_err(explain)?;
            Ok(Durations {
                tests: tests.0,
                setup: setup.0,
            })
        }
        Some(version) => {
            let newer = version.as_u64().is_some_and(|number| number > VERSION);
            Err(Diagnostic::new(format!(
                "these durations have version {version}, and this ci-run reads version {VERSION}"
            ))
            .at(Location {
                file: file_name.into(),
                line: 0,
                text: String::new(),
            })
            .help(if newer {
                "use a newer ci-run, or delete the file and record it again"
            } else {
                FORMS
            }))
        }
    }
}

fn diagnose(file_name: &str, text: &str, cause: &serde_json::Error) -> Diagnostic {
    let message = cause.to_string();
    let message = message
        .strip_suffix(&format!(
            " at line {} column {}",
            cause.line(),
            cause.column()
        ))
        .unwrap_or(&message);
    let line = text
        .lines()
        .nth(cause.line().saturating_sub(1))
        .unwrap_or_default();
    if let Some(conflict) = Source::new(file_name, text)
        .refuse_damage()
        .err()
        .into_iter()
        .flatten()
        .next()
    {
        return conflict;
    }
    // A whole file is often one line.
    let near = cause.column().saturating_sub(200)..cause.column() + 40;
    let excerpt = line
        .char_indices()
        .filter(|(at, _)| near.contains(at))
        .map(|(_, letter)| letter)
        .collect();
    let message = if cause.is_data() {
        message.to_owned()
    } else {
        format!("not valid JSON: {message}")
    };
    Diagnostic::new(message)
        .at(Location {
            file: file_name.into(),
            line: cause.line() as u32,
            text: excerpt,
        })
        .help(FORMS)
}

/// An object of seconds, or a list of `[key, seconds]` pairs.
#[derive(Default)]
struct Table(BTreeMap<String, f64>);

impl Table {
    fn insert(&mut self, key: &str, seconds: f64) {
        self.0.insert(unwrapped(key).to_owned(), seconds);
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
            self.insert(&key, map.next_value_seed(SecondsOf(&key))?);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut pairs: A) -> Result<Self, A::Error> {
        while pairs.next_element_seed(PairInto(&mut self))?.is_some() {}
        Ok(self)
    }
}

struct PairInto<'a>(&'a mut Table);

impl<'de> DeserializeSeed<'de> for PairInto<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for PairInto<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a pair of an id and its seconds")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<(), A::Error> {
        let key: String = pair
            .next_element()?
            .ok_or_else(|| de::Error::invalid_length(0, &self))?;
        let seconds = pair
            .next_element_seed(SecondsOf(&key))?
            .ok_or_else(|| de::Error::invalid_length(1, &self))?;
        self.0.insert(&key, seconds);
        Ok(())
    }
}

struct SecondsOf<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for SecondsOf<'_> {
    type Value = f64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<f64, D::Error> {
        deserializer.deserialize_f64(self)
    }
}

impl Visitor<'_> for SecondsOf<'_> {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "seconds from 0 to {MAX_SECONDS} for `{}`", self.0)
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<f64, E> {
        if (0.0..=MAX_SECONDS).contains(&seconds) {
            Ok(seconds.abs())
        } else {
            Err(E::invalid_value(
                Unexpected::Other(&seconds.to_string()),
                &self,
            ))
        }
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<f64, E> {
        self.visit_f64(seconds as f64)
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<f64, E> {
        self.visit_f64(seconds as f64)
    }
}
