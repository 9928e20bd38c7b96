//! Request and response bodies, and the limits on them.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};

use crate::model::CONTEXT;

const MAX_OUTPUTS: usize = 4096;

/// The body of `/generate`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Generate {
    /// The prompts, as tokens. A token is a byte.
    #[serde(deserialize_with = "prompts")]
    pub text: Vec<Vec<u8>>,
    #[serde(default)]
    pub sampling_params: SamplingParams,
}

/// How the outputs of a request are sampled. `docs/engine.md` describes each field.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SamplingParams {
    pub temperature: f64,
    pub max_new_tokens: usize,
    /// The number of samples for each prompt.
    pub n: usize,
    pub repetition_penalty: f64,
    #[serde(deserialize_with = "one_or_many")]
    pub stop: Vec<String>,
    pub seed: u64,
}

impl Default for SamplingParams {
    fn default() -> Self {
        Self {
            temperature: 1.0,
            max_new_tokens: 16,
            n: 1,
            repetition_penalty: 1.0,
            stop: Vec::new(),
            seed: 0,
        }
    }
}

impl Generate {
    pub(crate) fn validate(&self) -> Result<(), String> {
        let params = &self.sampling_params;
        let longest = self.text.iter().map(Vec::len).max().unwrap_or(0);
        require(
            self.text.iter().all(|prompt| !prompt.is_empty()),
            "text must not hold an empty prompt",
        )?;
        require(params.temperature >= 0.0, "temperature must be 0 or more")?;
        require(
            (0.01..=100.0).contains(&params.repetition_penalty),
            "repetition_penalty must be 0.01 to 100",
        )?;
        require(
            params.stop.iter().all(|word| !word.is_empty()),
            "stop must not hold an empty word",
        )?;
        require(
            params.max_new_tokens > 0,
            "max_new_tokens must be 1 or more",
        )?;
        require(params.n > 0, "n must be 1 or more")?;
        require(
            self.text.len().saturating_mul(params.n) <= MAX_OUTPUTS,
            &format!("prompts times n must be {MAX_OUTPUTS} or less"),
        )?;
        require(
            longest.saturating_add(params.max_new_tokens) <= CONTEXT,
            &format!(
                "a prompt of {longest} tokens plus max_new_tokens exceeds the context of {CONTEXT}"
            ),
        )
    }
}

/// One sample of one prompt, as `/generate` returns it.
#[derive(Default, Serialize)]
pub(crate) struct Output {
    pub text: String,
    /// The log-probability of each generated token, before temperature and penalty. A stop word's
    /// tokens are included.
    pub logprobs: Vec<f32>,
    pub finish_reason: Option<FinishReason>,
    pub prompt_tokens: usize,
    /// The number of prompt tokens that came from the prefix cache.
    pub cached_tokens: usize,
    /// The index of the replica that generated this output.
    pub dp_rank: usize,
}

/// The text that one step added to a streamed output.
#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    /// The index of the output in its request.
    pub index: usize,
    pub text: String,
    pub finish_reason: Option<FinishReason>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FinishReason {
    Length,
    Stop,
}

/// The body of `/update_weights`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpdateWeights {
    pub seed: u64,
}

/// The kind of a step: prefill reads prompt tokens, and decode extends each sequence by one token.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Prefill,
    Decode,
}

impl Stage {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Prefill => "prefill",
            Self::Decode => "decode",
        }
    }
}

/// The body of `/start_profile`. Unknown fields are ignored, because SGLang's clients send more
/// than the engine uses.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StartProfile {
    pub output_dir: Option<PathBuf>,
    pub profile_id: Option<String>,
    pub profile_by_stage: bool,
    pub profile_stages: Option<Vec<Stage>>,
    pub num_steps: Option<usize>,
}

impl StartProfile {
    pub(crate) fn validate(&self) -> Result<(), String> {
        require(self.num_steps != Some(0), "num_steps must be 1 or more")?;
        require(
            !self.profile_stages.as_ref().is_some_and(Vec::is_empty),
            "profile_stages must name a stage",
        )?;
        require(
            !self.profile_id.as_ref().is_some_and(|id| id.contains('/')),
            "profile_id must not hold a slash",
        )
    }
}

fn require(condition: bool, message: &str) -> Result<(), String> {
    if condition {
        Ok(())
    } else {
        Err(message.to_owned())
    }
}

/// Deserializes one prompt or a list of them. A prompt is a string or a list of token ids.
pub(crate) fn prompts<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Vec<u8>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a string or a list of strings, or token ids of 0 to 255 in their place"
    )]
    enum Prompts {
        Text(#[serde(deserialize_with = "one_or_many")] Vec<String>),
        TokenIds(Vec<u8>),
        ListsOfTokenIds(Vec<Vec<u8>>),
    }
    Ok(match Prompts::deserialize(deserializer)? {
        Prompts::Text(texts) => texts.into_iter().map(String::into_bytes).collect(),
        Prompts::TokenIds(prompt) => vec![prompt],
        Prompts::ListsOfTokenIds(prompts) => prompts,
    })
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Strings {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Strings::deserialize(deserializer)? {
        Strings::One(string) => vec![string],
        Strings::Many(strings) => strings,
    })
}
