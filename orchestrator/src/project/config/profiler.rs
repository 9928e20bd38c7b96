//! What a server's profiler records, as the project file and the command line say it.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::project::syntax::values::Time;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Profiler {
    /// Whose endpoints the server offers.
    pub api: ProfilerApi,
    /// What to record besides times.
    #[serde(default)]
    pub contents: Vec<Content>,
    /// One trace for prefill and one for decode.
    #[serde(default)]
    pub by_stage: bool,
    /// Keep only these stages. It implies `by_stage`.
    #[serde(default)]
    pub stages: Vec<ModelStage>,
    /// The most steps in one trace. Default: 5 by stage, else the whole test.
    pub steps: Option<NonZeroU32>,
    /// How long the server may take to start or to write a profile. Default: 30m.
    #[serde(default = "default_timeout")]
    pub timeout: Time,
    /// False leaves `--profiler-config` out, for a vLLM before 0.13.
    pub config_flag: Option<bool>,
}

/// vLLM's manual reckons ten minutes to write the profile of 100 requests to a large model.
fn default_timeout() -> Time {
    Time::seconds(30 * 60)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProfilerApi {
    Sglang,
    Vllm,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Stack,
    Shapes,
    Memory,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ModelStage {
    Prefill,
    Decode,
}

/// What `--profiler` changes of each server's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProfilerFlag {
    contents: BTreeSet<Content>,
    by_stage: bool,
    stages: BTreeSet<ModelStage>,
    steps: Option<NonZeroU32>,
}

impl ProfilerFlag {
    pub fn apply(&self, profiler: &Profiler) -> Profiler {
        let mut profiler = profiler.clone();
        if !self.contents.is_empty() {
            profiler.contents = self.contents.iter().copied().collect();
        }
        if self.by_stage || !self.stages.is_empty() {
            (profiler.by_stage, profiler.stages) = (true, self.stages.iter().copied().collect());
        }
        Profiler {
            steps: self.steps.or(profiler.steps),
            ..profiler
        }
    }
}

impl FromStr for ProfilerFlag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut flag = Self::default();
        for word in text
            .to_lowercase()
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
        {
            match (word, word.strip_prefix("steps=")) {
                ("stack", _) => _ = flag.contents.insert(Content::Stack),
                ("shapes", _) => _ = flag.contents.insert(Content::Shapes),
                ("memory", _) => _ = flag.contents.insert(Content::Memory),
                ("prefill", _) => _ = flag.stages.insert(ModelStage::Prefill),
                ("decode", _) => _ = flag.stages.insert(ModelStage::Decode),
                ("by-stage" | "by_stage", _) => flag.by_stage = true,
                (_, Some(count)) => {
                    flag.steps = Some(
                        count
                            .parse()
                            .map_err(|_| "steps must be a number from 1 up")?,
                    )
                }
                _ => {
                    return Err(format!(
                        "`{word}` is none of stack, shapes, memory, prefill, decode, by-stage, steps=N"
                    ));
                }
            }
        }
        Ok(flag)
    }
}

impl ModelStage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Prefill => "prefill",
            Self::Decode => "decode",
        }
    }
}
