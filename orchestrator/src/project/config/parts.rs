//! A stage's `parts` key, which may be written as a number or as `auto`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer};

/// How many parts each split of a stage has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageParts {
    Exactly(u32),
    /// The fewest parts that meet the stage's `target`.
    Auto,
}

impl<'de> Deserialize<'de> for StageParts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse().map(Self::Exactly).map_err(|_| {
            de::Error::custom(format!("expected a whole number or `auto`, not `{text}`"))
        })
    }
}

impl JsonSchema for StageParts {
    fn schema_name() -> Cow<'static, str> {
        "Parts".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "integer", "minimum": 1}, {"enum": ["auto"]}]})
    }
}
