//! The `ranks` key, which may be written as a number or as the name of a count.

use std::borrow::Cow;
use std::num::NonZeroU16;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer};

/// How many copies of a worker its `wrapper` starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranks {
    Exactly(NonZeroU16),
    /// As many as the worker's tests have GPUs, on all nodes together.
    PerGpu,
    PerNode,
}

impl Ranks {
    pub fn count(self, gpus: u32, nodes: u32) -> u32 {
        match self {
            Self::Exactly(count) => count.get().into(),
            Self::PerGpu => gpus,
            Self::PerNode => nodes,
        }
    }
}

impl<'de> Deserialize<'de> for Ranks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        match text.trim().to_lowercase().as_str() {
            "gpus" | "{gpus}" => Ok(Self::PerGpu),
            "nodes" | "{nodes}" => Ok(Self::PerNode),
            number => number.parse().map(Self::Exactly).map_err(|_| {
                de::Error::custom(format!(
                    "`{text}` is not a number from 1 to 65535, `gpus` or `nodes`"
                ))
            }),
        }
    }
}

impl JsonSchema for Ranks {
    fn schema_name() -> Cow<'static, str> {
        "Ranks".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "integer", "minimum": 1}, {"enum": ["gpus", "nodes"]}]})
    }
}
