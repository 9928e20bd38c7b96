//! The `retries` key, which may be written as a count or as a map.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use crate::project::syntax::values::{Regex, Time};

/// The `retries` of the project or of a stage. A key that is left out is `None`.
#[derive(Clone, Debug)]
pub struct Retries {
    pub(super) count: Option<u32>,
    delay: Option<Time>,
    only_on: Option<Vec<Regex>>,
    except_on: Option<Vec<Regex>>,
}

/// When a failed test of one stage is run again, and how many times.
pub struct RetryRules<'r> {
    pub count: u32,
    pub delay: Time,
    /// If this is empty, any failure is retried.
    pub only_on: &'r [Regex],
    pub except_on: &'r [Regex],
}

impl Retries {
    pub(super) fn with_count(count: u32) -> Self {
        Self {
            count: Some(count),
            delay: None,
            only_on: None,
            except_on: None,
        }
    }

    /// These settings, with the project's for each key that is left out. A stage that only raises
    /// the count thus retries no failure that the project rules out.
    pub(super) fn with_defaults<'r>(&'r self, project: &'r Self) -> RetryRules<'r> {
        let only_on = self.only_on.as_deref().or(project.only_on.as_deref());
        let except_on = self.except_on.as_deref().or(project.except_on.as_deref());
        RetryRules {
            count: self.count.or(project.count).unwrap_or_default(),
            delay: self.delay.or(project.delay).unwrap_or_default(),
            only_on: only_on.unwrap_or_default(),
            except_on: except_on.unwrap_or_default(),
        }
    }
}

/// The long form of `retries`.
#[derive(serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RetriesInFull {
    /// How many further attempts a failed test gets. Only a stage may leave this out.
    count: Option<u32>,
    /// How long to wait before each retry. Default: no wait.
    delay: Option<Time>,
    /// Only failures that match one of these regular expressions are retried. Default: all.
    only_on: Option<Vec<Regex>>,
    /// Failures that match one of these regular expressions are never retried, even if they match
    /// `only_on`.
    except_on: Option<Vec<Regex>>,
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
        Ok(Retries::with_count(count))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Retries, A::Error> {
        let long_form = RetriesInFull::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Retries {
            count: long_form.count,
            delay: long_form.delay,
            only_on: long_form.only_on,
            except_on: long_form.except_on,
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
