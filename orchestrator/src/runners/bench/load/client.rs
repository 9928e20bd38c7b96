//! Sends one streaming completion request, and records when each event of the answer arrives.

use std::io::{BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::http::Uri;
use ureq::{Agent, RequestBuilder};

use crate::host::debug_log::OrLog;
use crate::host::http;

/// How much of an error response's body is quoted.
const QUOTED_BYTES: u64 = 300;

/// A completion request that is ready to be sent.
pub struct Request {
    /// The JSON text to post.
    pub body: String,
    pub prompt_tokens: u64,
}

/// The measurements of a request that has succeeded.
pub struct Answer {
    /// The time from the request's start to each event that has a choice. This is never empty.
    pub arrivals: Vec<Duration>,
    pub prompt_tokens: u64,
    pub output_tokens: u64,
}

/// The answer to a request, or why the request failed.
pub type RequestResult = Result<Answer, String>;

/// Checks a server's address, and returns it without the API's path.
///
/// People also give the address that OpenAI's libraries take, which ends in `/v1`, or that of the
/// endpoint itself.
pub fn parse_base_url(text: &str) -> Result<String, &'static str> {
    let is_http = text
        .parse::<Uri>()
        .is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    if !is_http {
        return Err("expected an address such as http://127.0.0.1:8000");
    }
    let url = text.trim_end_matches('/');
    let base_url = url
        .strip_suffix("/v1/completions")
        .or(url.strip_suffix("/v1"))
        .unwrap_or(url);
    Ok(base_url.to_owned())
}

/// An HTTP client for one OpenAI-style server.
pub struct Client<'a> {
    agent: Agent,
    base_url: &'a str,
    api_key: Option<String>,
}

impl<'a> Client<'a> {
    /// The client authenticates with `OPENAI_API_KEY`, if that is set.
    pub fn new(base_url: &'a str, timeout: Duration) -> Self {
        let api_key = std::env::var("OPENAI_API_KEY").ok();
        Self {
            agent: http::agent(Some(timeout)),
            base_url,
            api_key: api_key.filter(|key| !key.is_empty()),
        }
    }

    /// The first model that the server lists. vLLM rejects requests for any other name than the
    /// one that it serves under.
    pub fn first_model(&self) -> Option<String> {
        let url = format!("{}/v1/models", self.base_url);
        let mut response = self.configure(self.agent.get(url)).call().ok()?;
        let body = response.body_mut().read_to_vec().ok()?;
        let models: Value = serde_json::from_slice(&body).ok()?;
        models["data"][0]["id"].as_str().map(str::to_owned)
    }

    /// Sends the request, and reads its answer to the end.
    pub fn complete(&self, request: &Request) -> RequestResult {
        let url = format!("{}/v1/completions", self.base_url);
        let post = self.configure(self.agent.post(url));
        let began = Instant::now();
        let response = post
            .content_type("application/json")
            .send(request.body.as_str())
            .map_err(|cause| cause.to_string())?;
        let status = response.status();
        let body = response.into_body().into_reader();
        if !status.is_success() {
            return Err(format!("HTTP {status}: {}", quote_start(body)));
        }
        let stream = EventStream::read(BufReader::new(body), began)?;
        stream.into_answer(request.prompt_tokens)
    }

    fn configure<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        // The time that a proxy takes would be measured too.
        let request = request.config().proxy(None).build();
        // Each request has its own connection, as in TensorRT-LLM's client.
        let request = request.header("Connection", "close");
        match &self.api_key {
            Some(key) => request.header("Authorization", format!("Bearer {key}")),
            None => request,
        }
    }
}

/// The start of a response's body, on one line.
fn quote_start(body: impl Read) -> String {
    let mut bytes = Vec::new();
    body.take(QUOTED_BYTES)
        .read_to_end(&mut bytes)
        .or_log("read the body of an error response");
    String::from_utf8_lossy(&bytes).trim().replace('\n', " ")
}

/// A summary of the server-sent events of one answer.
#[derive(Default)]
struct EventStream {
    arrivals: Vec<Duration>,
    events_with_text: u64,
    /// The number of generated tokens, according to the last event that has a `usage`.
    reported_tokens: Option<u64>,
    /// Whether the server has marked the end of the answer.
    is_finished: bool,
}

impl EventStream {
    /// Reads events until `[DONE]` or the end of the body. `began` is the start of the request.
    fn read(body: impl BufRead, began: Instant) -> Result<Self, String> {
        let mut stream = Self::default();
        for line in body.lines() {
            let line = line.map_err(|cause| format!("the stream broke off: {cause}"))?;
            let arrival = began.elapsed();
            match line.strip_prefix("data:").map(str::trim) {
                None | Some("") => {}
                Some("[DONE]") => {
                    stream.is_finished = true;
                    break;
                }
                Some(data) => stream.add_event(data, arrival)?,
            }
        }
        Ok(stream)
    }

    fn add_event(&mut self, data: &str, arrival: Duration) -> Result<(), String> {
        let event: Value =
            serde_json::from_str(data).map_err(|cause| format!("an event is not JSON: {cause}"))?;
        if !event["error"].is_null() || event["object"] == "error" {
            return Err(format!("the server sent an error: {event}"));
        }
        if let Some(choice) = event["choices"].get(0) {
            self.arrivals.push(arrival);
            if choice["text"].as_str().is_some_and(|text| !text.is_empty()) {
                self.events_with_text += 1;
            }
            if choice["finish_reason"].is_string() {
                self.is_finished = true;
            }
        }
        if event["usage"].is_object() {
            self.reported_tokens = event["usage"]["completion_tokens"].as_u64();
        }
        Ok(())
    }

    fn into_answer(self, prompt_tokens: u64) -> RequestResult {
        let output_tokens = self.reported_tokens.unwrap_or(self.events_with_text);
        if self.arrivals.is_empty() || output_tokens == 0 {
            return Err("the answer streamed no token".into());
        }
        if !self.is_finished {
            return Err("the stream ended with neither a `finish_reason` nor `[DONE]`".into());
        }
        Ok(Answer {
            arrivals: self.arrivals,
            prompt_tokens,
            output_tokens,
        })
    }
}
