//! Patterns in which only `*` is special, because test ids are full of `[`, `?` and `.`.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Whether the pattern covers the whole text. Taking each piece at its first place never needs a retry.
    pub fn matches(&self, text: &str) -> bool {
        let Some((first, others)) = self.0.split_once('*') else {
            return self.0 == text;
        };
        let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
        let between = text
            .strip_prefix(first)
            .and_then(|rest| rest.strip_suffix(last));
        between
            .and_then(|rest| {
                middle
                    .split('*')
                    .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
            })
            .is_some()
    }

    pub fn matches_in_any_case(&self, text: &str) -> bool {
        Self(self.0.to_lowercase()).matches(&text.to_lowercase())
    }
}

impl FromStr for Pattern {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::new(text))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
