//! Values that users write as text, such as times, sizes and regular expressions.
//!
//! Each type is validated when it is parsed, so that the error can name the line.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::pattern::Pattern;

/// The limit on a [`Time`], which keeps the computation of a deadline from overflowing.
pub const MAX_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// Parses a finite number, which may have spaces around it.
pub fn parse_finite_number(text: &str) -> Option<f64> {
    let value: f64 = text.trim().parse().ok()?;
    value.is_finite().then_some(value)
}

/// A length of time, written with its unit: `90s`, `10m`, `1h 30m`.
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
        // Without the conversion to lower case, humantime would read `10M` as ten months.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(time) if time <= MAX_TIME => Ok(Self(time)),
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
        match parse_bytes(text.trim()) {
            Some(bytes) => Ok(Self(bytes)),
            None => Err(format!(
                "`{text}` is not a size with a unit, such as 512MiB or 10GiB"
            )),
        }
    }
}

/// `parse_size` gets only the unit, because it would read the typo `8 1GiB` as 81 GiB.
fn parse_bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    // A unit must end in B. `10G` would be 10 GB, although the user may mean 10 GiB.
    if !unit.ends_with(['b', 'B']) || !unit.chars().all(char::is_alphabetic) {
        return None;
    }
    let bytes_per_unit = parse_size::parse_size(format!("1{unit}")).ok()?;
    let bytes = parse_finite_number(number.trim())? * bytes_per_unit as f64;
    (1.0..1e18).contains(&bytes).then_some(bytes as u64)
}

/// The fraction by which a metric may be worse than its baseline: `10%` is 0.1, and `2x` is 1.0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance(pub f64);

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse_fraction(text.trim()) {
            Some(fraction) if fraction >= 0.0 => Ok(Self(fraction)),
            _ => Err(format!(
                "`{text}` is not a tolerance with a unit, such as 10% or 2x"
            )),
        }
    }
}

fn parse_fraction(text: &str) -> Option<f64> {
    if let Some(percent) = text.strip_suffix('%') {
        return Some(parse_finite_number(percent)? / 100.0);
    }
    let factor = text.strip_suffix(['x', 'X'])?;
    Some(parse_finite_number(factor)? - 1.0)
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Rounding to four decimals hides the floating-point error of the conversion.
        let percent = (self.0 * 1e6).round() / 1e4;
        write!(f, "{percent}%")
    }
}

/// A regular expression that can be deserialized, and described in the JSON Schema.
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

/// Implements `Deserialize` through `FromStr`, and `JsonSchema` with the given schema.
macro_rules! deserialize_from_str {
    ($($name:ident: $schema:tt,)*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(de::Error::custom)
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

deserialize_from_str! {
    Time: {
        "type": "string",
        "description": "A time with a unit, such as 90s, 10m or 4h.",
        "pattern": "^ *[0-9].*[a-zA-Z] *$"
    },
    Size: {
        "type": "string",
        "description": "A size with a unit, such as 512MiB or 10GiB.",
        "pattern": "^ *[0-9.].*[bB] *$"
    },
    Tolerance: {
        "type": "string",
        "description": "A percentage or a factor, such as 10% or 2x.",
        "pattern": "^ *[0-9.]+ *[%xX] *$"
    },
    Regex: {
        "type": "string",
        "description": "A regular expression, which may match anywhere in the text."
    },
    Pattern: {
        "type": "string",
        "description": "A pattern that must match a whole name. Its only wildcard is *."
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_one_number_and_a_unit_of_bytes() {
        for text in [".5GB", "+0.5 gb", "500\tMB", " 500000kB "] {
            assert_eq!(text.parse(), Ok(Size(500_000_000)), "{text}");
        }
        for text in [
            "8 1GiB", "1_000MB", "1e3MB", "10G", "10", "0GB", "-1GB", "GB",
        ] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_needs_a_unit() {
        for text in ["90s", "1.5m", "1m 30s", "90 S"] {
            assert_eq!(text.parse(), Ok(Time::seconds(90)), "{text}");
        }
        for text in ["90", "-1s", "31d", ""] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_needs_a_unit() {
        assert_eq!("1.5 GiB".parse(), Ok(Size(3 << 29)));
        assert_eq!("2mb".parse(), Ok(Size(2_000_000)));
        for text in ["10", "10G", "0GiB", "GiB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
