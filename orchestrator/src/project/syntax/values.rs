//! Values that are written as text and checked as they are read: times, sizes and regular expressions.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::pattern::Pattern;

/// Keeps deadlines from overflowing, and refuses `10M`, which humantime reads as months.
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

/// A length of time with its unit: `90s`, `10m`, `1h 30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Duration);

impl Time {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(time) if time <= LONGEST => Ok(Self(time)),
            Ok(_) => Err(format!("`{text}` is past the limit of 30 days")),
            Err(_) => Err(format!(
                "`{text}` is not a time with a unit, such as 90s, 10m or 4h"
            )),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A number of bytes, written with its unit: `10GiB`, `500 MB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.trim();
        // The library would take a bare number as bytes, and `10G` as 10 GB where 10 GiB may be meant.
        let has_unit = size.ends_with(['b', 'B']);
        match parse_size::parse_size(size) {
            Ok(bytes) if has_unit && bytes > 0 => Ok(Self(bytes)),
            _ => Err(format!(
                "`{text}` is not a size with a unit, such as 512MiB or 10GiB"
            )),
        }
    }
}

/// A share by which a metric may be worse: `10%`, or `2x` for 100%.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance(pub f64);

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |unit: &[char]| text.trim().strip_suffix(unit)?.trim().parse::<f64>().ok();
        let share = number(&['%'])
            .map(|percent| percent / 100.0)
            .or(number(&['x', 'X']).map(|factor| factor - 1.0));
        let share = share.filter(|share| share.is_finite() && *share >= 0.0);
        share
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a tolerance with a unit, such as 10% or 2x"))
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e6).round() / 1e4)
    }
}

#[derive(Clone, Debug)]
pub struct Regex(pub regex::Regex);

impl FromStr for Regex {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<Self, regex::Error> {
        text.parse().map(Self)
    }
}

impl Deref for Regex {
    type Target = regex::Regex;

    fn deref(&self) -> &regex::Regex {
        &self.0
    }
}

macro_rules! written_as_text {
    ($($name:ident: $schema:tt,)*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

written_as_text! {
    Time: {"type": "string", "description": "A time with a unit, such as 90s, 10m or 4h.", "pattern": "^ *[0-9].*[a-zA-Z] *$"},
    Size: {"type": "string", "description": "A size with a unit, such as 512MiB or 10GiB.", "pattern": "^ *[0-9.].*[bB] *$"},
    Tolerance: {"type": "string", "description": "A percentage or a factor, such as 10% or 2x.", "pattern": "^ *[0-9.]+ *[%xX] *$"},
    Regex: {"type": "string", "description": "A regular expression, found anywhere in the text."},
    Pattern: {"type": "string", "description": "Matches a whole name. Only * is special."},
}
