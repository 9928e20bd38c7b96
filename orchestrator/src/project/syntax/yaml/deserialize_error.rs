//! The error that passes through serde while a tree is deserialized, gaining context on its way.

use std::fmt;

use serde::de::{self, Error as _};

use super::node::{Node, Pair};
use crate::error::Diagnostic;
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::Source;

/// One wrong key or value.
#[derive(Debug, Default)]
pub struct DeserializeError {
    message: String,
    help: Option<String>,
    line: Option<u32>,
    /// The required key that serde did not find. The map that lacks the key clears this field.
    missing_key: Option<&'static str>,
    /// The key is missing only because an earlier try rejected its value, which has been reported.
    pub is_follow_up: bool,
    /// A pair has been rejected for this error, so another try will get further.
    pub has_rejected_pair: bool,
}

impl DeserializeError {
    pub fn expected(expectation: &str, found: &Node) -> Self {
        let found = found.describe();
        Self::custom(format!("expected {expectation}, found {found}"))
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Sets the line, unless a value further inside has already set it.
    pub fn at_line(mut self, line: u32) -> Self {
        self.line = self.line.or(Some(line));
        self
    }

    /// Rejects the pair, unless one further inside has already been rejected for this error.
    pub fn in_pair(mut self, pair: &Pair) -> Self {
        if self.has_rejected_pair {
            return self;
        }
        pair.is_rejected.set(true);
        self.has_rejected_pair = true;
        self.at_line(pair.line)
    }

    /// Like [`Self::in_pair`], and also starts the message with the key of the rejected pair.
    pub fn in_value_of(mut self, pair: &Pair) -> Self {
        if !self.has_rejected_pair {
            self.message = format!("{}: {}", pair.key, self.message);
        }
        self.in_pair(pair)
    }

    /// If a key is missing from this map, finds out whether the user really left it out.
    pub fn in_map(mut self, map: &Node) -> Self {
        if let Some(key) = self.missing_key.take() {
            self.is_follow_up = map.get(key).is_some();
        }
        self
    }

    pub fn into_diagnostic(self, source: &Source) -> Diagnostic {
        let mut diagnostic = source.error(self.line.unwrap_or(0), self.message);
        diagnostic.help = self.help;
        diagnostic
    }
}

impl fmt::Display for DeserializeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for DeserializeError {}

impl de::Error for DeserializeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            ..Self::default()
        }
    }

    fn unknown_field(key: &str, known_keys: &'static [&'static str]) -> Self {
        let help = choices(key, known_keys.iter().copied());
        Self::custom(format!("unknown key `{key}`")).with_help(help)
    }

    fn unknown_variant(value: &str, variants: &'static [&'static str]) -> Self {
        let help = choices(value, variants.iter().copied());
        Self::custom(format!("unknown value `{value}`")).with_help(help)
    }

    fn missing_field(key: &'static str) -> Self {
        Self {
            missing_key: Some(key),
            ..Self::custom(format!("the key `{key}` is missing"))
        }
    }
}
