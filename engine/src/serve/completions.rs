//! The OpenAI-style route `/v1/completions`, which responds with one JSON object or with
//! server-sent events.

use std::io::Write;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::event_stream::EventStream;
use super::pool::Pool;
use crate::api::{self, Generate, SamplingParams};
use crate::replica::Command;

/// The body of a request. Unknown fields are ignored, including `ignore_eos`, since the model has
/// no end token.
#[derive(Deserialize)]
pub(super) struct Completion {
    #[serde(deserialize_with = "api::prompts")]
    prompt: Vec<Vec<u8>>,
    model: Option<String>,
    max_tokens: Option<usize>,
    #[serde(default)]
    pub stream: bool,
    #[serde(default)]
    stream_options: Value,
    #[serde(flatten)]
    params: SamplingParams,
}

impl Completion {
    /// Deserializes and validates a request.
    pub(super) fn parse(mut body: Map<String, Value>) -> Result<Self, String> {
        // Clients send null to ask for a field's default.
        body.retain(|_, value| !value.is_null());
        let mut completion =
            Self::deserialize(Value::Object(body)).map_err(|error| error.to_string())?;
        if let Some(max_tokens) = completion.max_tokens {
            completion.params.max_new_tokens = max_tokens;
        }
        completion
            .to_generate()
            .validate()
            .map_err(|message| with_openai_field_names(&message))?;
        Ok(completion)
    }

    /// Runs the request to its end, and returns the response's body.
    pub(super) fn respond_whole(&self, pool: &Pool) -> Result<Value, String> {
        let outputs = pool.call(&Command::Generate(self.to_generate()))?;
        let mut choices = Vec::new();
        for (index, output) in outputs.iter().enumerate() {
            choices.push(json!({
                "index": index,
                "text": output["text"],
                "finish_reason": output["finish_reason"],
            }));
        }
        Ok(self.envelope().wrap(choices, self.usage(&outputs)))
    }

    /// Runs the request, and sends an event for each token.
    pub(super) fn respond_streamed(&self, pool: &Pool, socket: impl Write) {
        let envelope = self.envelope();
        let mut events = EventStream::begin(socket);
        let command = Command::Stream(self.to_generate());
        let outputs = pool
            .stream(&command, |piece| {
                events.send(envelope.wrap(vec![json!(piece)], Value::Null));
            })
            .expect("replicas refuse no prompts");
        if self.stream_options["include_usage"] == true {
            events.send(envelope.wrap(Vec::new(), self.usage(&outputs)));
        }
        events.finish();
    }

    fn to_generate(&self) -> Generate {
        Generate {
            text: self.prompt.clone(),
            sampling_params: self.params.clone(),
        }
    }

    fn envelope(&self) -> Envelope<'_> {
        Envelope {
            model: self.model.as_deref().unwrap_or("engine"),
            created: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    fn usage(&self, outputs: &[Value]) -> Value {
        let prompt_tokens: usize = self.prompt.iter().map(Vec::len).sum();
        let completion_tokens: usize = outputs
            .iter()
            .filter_map(|output| output["logprobs"].as_array())
            .map(Vec::len)
            .sum();
        json!({
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        })
    }
}

/// Rewrites a validation error of `/generate`, whose fields have other names than on this route.
fn with_openai_field_names(message: &str) -> String {
    message
        .replace("max_new_tokens", "max_tokens")
        .replace("text must", "prompt must")
}

/// The fields that all JSON objects of one response share.
struct Envelope<'a> {
    model: &'a str,
    /// The time since the Unix epoch, which also makes the response's id.
    created: Duration,
}

impl Envelope<'_> {
    fn wrap(&self, choices: Vec<Value>, usage: Value) -> Value {
        json!({
            "id": format!("cmpl-{}", self.created.as_nanos()),
            "object": "text_completion",
            "created": self.created.as_secs(),
            "model": self.model,
            "choices": choices,
            "usage": usage,
        })
    }
}
