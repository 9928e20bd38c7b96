//! `retries`, written as a count or as a map.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use crate::project::syntax::values::{Regex, Time};

#[derive(Clone, Debug, Default)]
pub struct Retries {
    pub count: u32,
    pub delay: Time,
    /// Empty means any failure.
    pub only_on: Vec<Regex>,
}

#[derive(serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RetriesInFull {
    /// How many further attempts a failed test gets.
    count: u32,
    /// The wait before each. Default: none.
    #[serde(default)]
    delay: Time,
    /// Only failures that match one of these are retried. Default: all.
    #[serde(default)]
    only_on: Vec<Regex>,
}

impl<'de> Deserialize<'de> for Retries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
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
        let RetriesInFull {
            count,
            delay,
            only_on,
        } = Deserialize::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Retries {
            count,
            delay,
            only_on,
        })
    }
}

impl JsonSchema for Retries {
    fn schema_name() -> Cow<'static, str> {
        "Retries".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<u32>(), generator.subschema_for::<RetriesInFull>()]})
    }
}
