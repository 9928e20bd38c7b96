//! The built-in load client: a fixed number of streaming requests at a time to an OpenAI-style server.

mod request;
mod summary;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::error::{OrMachine, Result};
use request::Client;

pub use summary::Summary;

/// Tokenizers keep their special tokens at either end of the vocabulary.
pub const FIRST_TOKEN: u32 = 32;
/// A byte-level vocabulary starts with ASCII, and goes on from here with bytes that are no text alone. A model answers
/// those in kind, and a server then holds events back or fails the request.
pub const ASCII_TOKENS: u32 = 94;

pub struct Load {
    /// Without `/v1/completions`.
    pub url: String,
    pub model: Option<String>,
    pub api_key: Option<String>,
    pub concurrency: u32,
    pub prompts: u32,
    pub isl: u32,
    pub osl: u32,
    pub range_ratio: f64,
    pub vocabulary: u32,
    pub seed: u32,
    pub timeout: Duration,
}

impl Load {
    pub fn send(&self) -> Result<Summary> {
        // A connection for each request in flight.
        let limit = getrlimit(Resource::Nofile);
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.maximum,
                ..limit
            },
        )
        .ok();
        let client = Client::new(&self.url, self.api_key.as_deref(), self.timeout);
        let model = self.model.clone().or_else(|| client.first_model());
        let (next, began) = (AtomicU32::new(0), Instant::now());
        let take = || {
            next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| {
                (n < self.prompts).then(|| n + 1)
            })
            .ok()
        };
        let user = || {
            let requests =
                std::iter::from_fn(take).map(|index| self.request(index, model.as_deref()));
            Vec::from_iter(
                requests.map(|(body, prompt_tokens)| client.complete(&body, prompt_tokens)),
            )
        };
        let answers = std::thread::scope(|scope| {
            let start = |_| {
                std::thread::Builder::new()
                    .spawn_scoped(scope, user)
                    .or_machine(|| "start a thread")
            };
            let users = (0..self.concurrency.min(self.prompts))
                .map(start)
                .collect::<Result<Vec<_>>>();
            let users = users.inspect_err(|_| next.store(self.prompts, Ordering::Relaxed))?;
            Result::<Vec<_>>::Ok(
                users
                    .into_iter()
                    .flat_map(|user| user.join().expect("no user panics"))
                    .collect(),
            )
        })?;
        Ok(Summary::of(answers, began.elapsed()))
    }

    /// The body and its prompt's length. Token ids give that length with no tokenizer.
    fn request(&self, index: u32, model: Option<&str>) -> (String, u64) {
        let mut random = fastrand::Rng::with_seed(u64::from(self.seed) << 32 | u64::from(index));
        // The lengths leave the seed out, so that every run has the same work.
        let mut lengths = fastrand::Rng::with_seed(index.into());
        let [isl, osl] = [self.isl, self.osl].map(|mean| {
            let spread = (f64::from(mean) * self.range_ratio) as u32;
            lengths.u32(mean - spread..=mean + spread)
        });
        let prompt = Vec::from_iter((0..isl).map(|_| random.u32(FIRST_TOKEN..self.vocabulary)));
        let mut body = json!({
            "prompt": prompt, "max_tokens": osl, "temperature": 0.0, "ignore_eos": true,
            "stream": true, "stream_options": {"include_usage": true},
        });
        model
            .into_iter()
            .for_each(|model| body["model"] = model.into());
        (body.to_string(), isl.into())
    }
}
