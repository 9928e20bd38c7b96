//! One streaming completion, and when each piece of it came.

use std::io::{BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::{Agent, RequestBuilder};

const QUOTED_BYTES: u64 = 300;

pub struct Answer {
    /// From the request's start to each event that has a choice. Never empty.
    pub arrivals: Vec<Duration>,
    pub prompt_tokens: u64,
    pub output_tokens: u64,
}

pub struct Client<'c> {
    agent: Agent,
    url: &'c str,
    api_key: Option<&'c str>,
}

impl<'c> Client<'c> {
    pub fn new(url: &'c str, api_key: Option<&'c str>, timeout: Duration) -> Self {
        Self {
            agent: crate::host::http::agent(Some(timeout)),
            url,
            api_key,
        }
    }

    /// vLLM refuses any name but the one that it serves under.
    pub fn first_model(&self) -> Option<String> {
        let mut response = self
            .prepare(self.agent.get(format!("{}/v1/models", self.url)))
            .call()
            .ok()?;
        let models: Value =
            serde_json::from_slice(&response.body_mut().read_to_vec().ok()?).ok()?;
        models["data"][0]["id"].as_str().map(str::to_owned)
    }

    /// The answer, or why the request failed.
    pub fn complete(&self, body: &str, prompt_tokens: u64) -> Result<Answer, String> {
        let request = self.prepare(self.agent.post(format!("{}/v1/completions", self.url)));
        let began = Instant::now();
        let response = request
            .content_type("application/json")
            .send(body)
            .map_err(|cause| cause.to_string())?;
        let (status, stream) = (response.status(), response.into_body().into_reader());
        if !status.is_success() {
            let mut said = Vec::new();
            stream.take(QUOTED_BYTES).read_to_end(&mut said).ok();
            return Err(format!(
                "HTTP {status}: {}",
                String::from_utf8_lossy(&said).trim().replace('\n', " ")
            ));
        }
        read_events(BufReader::new(stream), began, prompt_tokens)
    }

    /// A proxy would be measured too. Each request has its own connection, as in TensorRT-LLM's client.
    fn prepare<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        let request = request
            .config()
            .proxy(None)
            .build()
            .header("Connection", "close");
        self.api_key.iter().fold(request, |request, key| {
            request.header("Authorization", format!("Bearer {key}"))
        })
    }
}

fn read_events(stream: impl BufRead, began: Instant, prompt_tokens: u64) -> Result<Answer, String> {
    let (mut arrivals, mut texts, mut usage, mut finished) = (Vec::new(), 0, Value::Null, false);
    for line in stream.lines() {
        let (line, now) = (
            line.map_err(|cause| format!("the stream broke off: {cause}"))?,
            began.elapsed(),
        );
        let Some(data) = line
            .strip_prefix("data:")
            .map(str::trim)
            .filter(|data| !data.is_empty())
        else {
            continue;
        };
        if data == "[DONE]" {
            finished = true;
            break;
        }
        let event: Value =
            serde_json::from_str(data).map_err(|cause| format!("an event is not JSON: {cause}"))?;
        if !event["error"].is_null() || event["object"] == "error" {
            return Err(format!("the server sent an error: {event}"));
        }
        if let Some(choice) = event["choices"].get(0) {
            arrivals.push(now);
            texts += u64::from(choice["text"].as_str().is_some_and(|text| !text.is_empty()));
            finished |= choice["finish_reason"].is_string();
        }
        if event["usage"].is_object() {
            usage = event["usage"].clone();
        }
    }
    let output_tokens = usage["completion_tokens"].as_u64().unwrap_or(texts);
    match (arrivals.is_empty() || output_tokens == 0, finished) {
        (true, _) => Err("the answer streamed no token".into()),
        (_, false) => Err("the stream ended with neither a `finish_reason` nor `[DONE]`".into()),
        _ => Ok(Answer {
            arrivals,
            prompt_tokens,
            output_tokens,
        }),
    }
}
