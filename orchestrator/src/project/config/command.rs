//! The keys of one command, as they are written in a suite's `commands`.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::project::syntax::values::Time;

/// A command that is run as a test.
#[derive(Clone, Debug, Default, serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// The program and its arguments, which no shell reads.
    pub run: Vec<String>,
    /// Environment variables, which override those of the suite and the stage.
    #[serde(default)]
    pub env: IndexMap<String, String>,
    /// The time limit. Only a `TIMEOUT` marker overrides it. Default: the stage's `timeout`.
    pub timeout: Option<Time>,
    /// The folder in which the command runs, from the suite's `root`. Default: that root.
    pub working_dir: Option<String>,
    /// The JUnit file that the command writes, from its working directory. `*`, `?` and `**` match
    /// several files.
    pub junit: Option<String>,
}

/// A value of `commands`, which may be written as a map or as just the arguments.
#[derive(Clone, Debug)]
pub struct WrittenCommand(pub Command);

impl<'de> Deserialize<'de> for WrittenCommand {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListOrMapVisitor).map(Self)
    }
}

struct ListOrMapVisitor;

impl<'de> Visitor<'de> for ListOrMapVisitor {
    type Value = Command;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of arguments, such as [bash, -ec, \"a line\"], or a map with `run`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Command, A::Error> {
        Ok(Command {
            run: Vec::deserialize(SeqAccessDeserializer::new(list))?,
            ..Command::default()
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Command, A::Error> {
        Command::deserialize(MapAccessDeserializer::new(map))
    }
}

impl JsonSchema for WrittenCommand {
    fn schema_name() -> Cow<'static, str> {
        "ArgumentsOrCommand".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let arguments = generator.subschema_for::<Vec<String>>();
        let long_form = generator.subschema_for::<Command>();
        json_schema!({"anyOf": [arguments, long_form]})
    }
}

/// A command's name without its parameters: `e2e` for `e2e[tp2]`.
pub fn without_parameters(name: &str) -> &str {
    name.split_once('[').map_or(name, |(start, _)| start)
}
