//! The settings of a server's profiler: its `profiler` key, and the `--profiler` flag's overrides.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::project::syntax::values::Time;

/// How `--profiler` controls a server's profiler, and what the profiler records.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Profiler {
    /// The profiling API that the server offers.
    pub api: ProfilerApi,
    /// What to record in addition to timings.
    #[serde(default)]
    pub contents: Vec<Content>,
    /// If true, one trace is written for prefill and another for decode.
    #[serde(default)]
    pub by_stage: bool,
    /// Keeps only the traces of these model stages. Setting this implies `by_stage`.
    #[serde(default)]
    pub stages: Vec<ModelStage>,
    /// The most model steps in one trace. Default: 5 with `by_stage`, and otherwise the whole test.
    pub steps: Option<NonZeroU32>,
    /// How long the server may take to start or to write a profile. Default: 30m.
    #[serde(default = "default_timeout")]
    pub timeout: Time,
    /// Set this to false for a vLLM older than 0.13, which has no `--profiler-config` flag.
    pub config_flag: Option<bool>,
}

/// The default is long, because vLLM's manual estimates ten minutes to write the profile of 100
/// requests to a large model.
fn default_timeout() -> Time {
    Time::seconds(30 * 60)
}

/// The inference server whose profiling endpoints are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProfilerApi {
    Sglang,
    Vllm,
}

/// Extra data in a profile: call stacks, tensor shapes or memory use.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Stack,
    Shapes,
    Memory,
}

/// A phase of inference: processing the prompt (prefill), or generating tokens (decode).
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ModelStage {
    Prefill,
    Decode,
}

/// The value of `--profiler`, such as `decode,steps=20`, which overrides each server's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProfilerFlag {
    contents: BTreeSet<Content>,
    by_stage: bool,
    stages: BTreeSet<ModelStage>,
    steps: Option<NonZeroU32>,
}

impl ProfilerFlag {
    /// A server's settings, with the ones that the flag gives replaced.
    pub fn apply(&self, profiler: &Profiler) -> Profiler {
        let mut profiler = profiler.clone();
        if !self.contents.is_empty() {
            profiler.contents = self.contents.iter().copied().collect();
        }
        if self.by_stage || !self.stages.is_empty() {
            profiler.by_stage = true;
            profiler.stages = self.stages.iter().copied().collect();
        }
        if self.steps.is_some() {
            profiler.steps = self.steps;
        }
        profiler
    }

    /// Adds one of the flag's comma-separated options.
    fn add_option(&mut self, option: &str) -> Result<(), String> {
        if let Some(content) = Content::from_name(option) {
            self.contents.insert(content);
        } else if let Some(stage) = ModelStage::from_name(option) {
            self.stages.insert(stage);
        } else if matches!(option, "by-stage" | "by_stage") {
            self.by_stage = true;
        } else if let Some(count) = option.strip_prefix("steps=") {
            let steps = count
                .parse()
                .map_err(|_| "steps must be a number from 1 up")?;
            self.steps = Some(steps);
        } else {
            return Err(format!(
                "`{option}` is none of stack, shapes, memory, prefill, decode, by-stage, steps=N"
            ));
        }
        Ok(())
    }
}

impl FromStr for ProfilerFlag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut flag = Self::default();
        for option in text.to_lowercase().split(',').map(str::trim) {
            if !option.is_empty() {
                flag.add_option(option)?;
            }
        }
        Ok(flag)
    }
}

impl Content {
    fn from_name(name: &str) -> Option<Self> {
        match name {
            "stack" => Some(Self::Stack),
            "shapes" => Some(Self::Shapes),
            "memory" => Some(Self::Memory),
            _ => None,
        }
    }
}

impl ModelStage {
    fn from_name(name: &str) -> Option<Self> {
        [Self::Prefill, Self::Decode]
            .into_iter()
            .find(|stage| stage.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Prefill => "prefill",
            Self::Decode => "decode",
        }
    }
}
