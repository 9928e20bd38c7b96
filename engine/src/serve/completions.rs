//! OpenAI's completions, whole or as server-sent events.

use std::io::Write;
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::pool::Pool;
use crate::api::{self, Generate, SamplingParams};
use crate::replica::Command;

/// Unknown fields are ignored. So is `ignore_eos`, which always holds: the model has no end token.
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
    pub(super) fn parse(mut body: Map<String, Value>) -> Result<Self, String> {
        // Clients send null for "the default".
        body.retain(|_, value| !value.is_null());
        let mut completion =
            Self::deserialize(Value::Object(body)).map_err(|error| error.to_string())?;
        completion.params.max_new_tokens = completion
            .max_tokens
            .unwrap_or(completion.params.max_new_tokens);
        completion
            .request()
            .validate()
            .map_err(|why| why.replace("max_new", "max").replace("text m", "prompt m"))?;
        Ok(completion)
    }

    pub(super) fn whole(&self, pool: &Pool) -> Result<Value, String> {
        let outputs = pool.call(&Command::Generate(self.request()))?;
        let choice = |(index, it): (_, &Value)| json!({"index": index, "text": it["text"], "finish_reason": it["finish_reason"]});
        Ok(self.envelope()(
            outputs.iter().enumerate().map(choice).collect(),
            self.usage(&outputs),
        ))
    }

    /// Writes the response by hand, since tiny_http's chunks wait until they are full.
    pub(super) fn stream(&self, pool: &Pool, mut socket: impl Write) {
        // An error here means that the client has left.
        let mut write = |text: &str| {
            drop(
                socket
                    .write_all(text.as_bytes())
                    .and_then(|()| socket.flush()),
            )
        };
        let event = |data: String| {
            format!(
                "{:x}\r\ndata: {data}\n\n\r\n",
                data.len() + "data: \n\n".len()
            )
        };
        let envelope = self.envelope();
        write(
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
        );
        let each = |piece| write(&event(envelope(json!([piece]), Value::Null).to_string()));
        let outputs = pool
            .stream(&Command::Stream(self.request()), each)
            .expect("replicas refuse no prompts");
        if self.stream_options["include_usage"] == true {
            write(&event(
                envelope(json!([]), self.usage(&outputs)).to_string(),
            ));
        }
        write(&(event("[DONE]".to_owned()) + "0\r\n\r\n"));
    }

    fn request(&self) -> Generate {
        Generate {
            text: self.prompt.clone(),
            sampling_params: self.params.clone(),
        }
    }

    /// Wraps choices and usage in what all of one response's objects share.
    fn envelope(&self) -> impl Fn(Value, Value) -> Value {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        move |choices, usage| {
            json!({"id": format!("cmpl-{}", now.as_nanos()), "object": "text_completion", "created": now.as_secs(),
                   "model": self.model.as_deref().unwrap_or("engine"), "choices": choices, "usage": usage})
        }
    }

    fn usage(&self, outputs: &[Value]) -> Value {
        let read: usize = self.prompt.iter().map(Vec::len).sum();
        let written: usize = outputs
            .iter()
            .filter_map(|output| output["logprobs"].as_array())
            .map(Vec::len)
            .sum();
        json!({"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written})
    }
}
