//! Patterns in which only `*` is special, because test ids are full of `[`, `?` and `.`.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

/// Text in which each `*` stands for any number of characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Whether the pattern matches the whole text.
    pub fn matches(&self, text: &str) -> bool {
        let Some((prefix, after_prefix)) = self.0.split_once('*') else {
            return self.0 == text;
        };
        let (middle, suffix) = after_prefix.rsplit_once('*').unwrap_or(("", after_prefix));
        let Some(rest) = text.strip_prefix(prefix) else {
            return false;
        };
        let Some(mut rest) = rest.strip_suffix(suffix) else {
            return false;
        };
        // A piece's first occurrence leaves the most text for the later pieces, so there is no
        // need to backtrack.
        for piece in middle.split('*') {
            let Some((_, after_piece)) = rest.split_once(piece) else {
                return false;
            };
            rest = after_piece;
        }
        true
    }

    pub fn matches_ignoring_case(&self, text: &str) -> bool {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Pattern;
    use crate::project::test_support::fixed_seed;

    proptest! {
        #![proptest_config(fixed_seed())]

        #[test]
        fn a_pattern_agrees_with_a_regular_expression(
            pattern in r"[ab*\[?]{0,6}",
            text in r"[ab\[]{0,5}",
        ) {
            let expression = format!("^{}$", regex::escape(&pattern).replace(r"\*", ".*"));
            let expected = regex::Regex::new(&expression).unwrap().is_match(&text);
            prop_assert_eq!(Pattern::new(pattern).matches(&text), expected);
        }
    }
}
