//! The `retries` key, which may be written as a count or as a map.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use crate::project::syntax::values::{Regex, Time};

/// When a failed test is run again, and how many times.
#[derive(Clone, Debug, Default)]
pub struct Retries {
    pub count: u32,
    pub delay: Time,
    /// If this is empty, any failure is retried.
    pub only_on: Vec<Regex>,
}

/// The long form of `retries`.
#[derive(serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RetriesInFull {
    /// How many further attempts a failed test gets.
    count: u32,
    /// How long to wait before each retry. Default: no wait.
    #[serde(default)]
    delay: Time,
    /// Only failures that match one of these regular expressions are retried. Default: all.
    #[serde(default)]
    only_on: Vec<Regex>,
}

impl<'de> Deserialize<'de> for Retries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CountOrMapVisitor)
    }
}

/// Accepts both forms. The YAML tree gives every scalar as text, so a count arrives as a string.
struct CountOrMapVisitor;

impl<'de> Visitor<'de> for CountOrMapVisitor {
    type Value = Retries;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a count, or a map such as {count: 2, delay: 30s}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Retries, E> {
        let count = text
            .parse()
            .map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))?;
        Ok(Retries {
            count,
            ..Retries::default()
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Retries, A::Error> {
        let long_form = RetriesInFull::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Retries {
            count: long_form.count,
            delay: long_form.delay,
            only_on: long_form.only_on,
        })
    }
}

impl JsonSchema for Retries {
    fn schema_name() -> Cow<'static, str> {
        "Retries".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let count = generator.subschema_for::<u32>();
        let long_form = generator.subschema_for::<RetriesInFull>();
        json_schema!({"anyOf": [count, long_form]})
    }
}
