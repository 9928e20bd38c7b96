//! Makes up the requests of a load, and sends them from one thread for each simulated user.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::client::{Client, Request, RequestResult};
use super::summary::Summary;
use crate::error::{OrMachineFault, Result};
use crate::host::process::open_files;

/// The lowest token id in a prompt. Tokenizers keep their special tokens at either end of the
/// vocabulary.
pub const FIRST_TOKEN: u32 = 32;

/// How many tokens at the start of a byte-level vocabulary are ASCII characters.
///
/// The tokens after those are bytes that are not valid text on their own. A model answers such
/// bytes with more of them, and a server then holds events back or fails the request.
pub const ASCII_TOKENS: u32 = 94;

/// The requests to send, and the server to send them to.
pub struct Load {
    /// The server's address, without `/v1/completions`.
    pub url: String,
    /// If this is `None`, the first model that the server lists is used.
    pub model: Option<String>,
    /// How many requests are in flight at a time.
    pub concurrency: u32,
    /// How many requests to send in all. The default is `concurrency`.
    pub request_count: Option<u32>,
    /// The mean number of tokens in a prompt.
    pub prompt_tokens: u32,
    /// The mean number of tokens to generate for a prompt.
    pub output_tokens: u32,
    /// Both lengths vary by up to this fraction of their mean, in either direction.
    pub range_ratio: f64,
    /// Prompts consist of token ids below this.
    pub vocabulary: u32,
    /// Seeds the random choice of the prompts' tokens.
    pub seed: u32,
    /// The time limit for each request.
    pub timeout: Duration,
}

impl Load {
    /// Sends all requests. A request that fails is counted in the summary, and is not an error.
    pub fn send(&self) -> Result<Summary> {
        // Each request in flight has a connection of its own.
        open_files::raise_limit();
        let client = Client::new(&self.url, self.timeout);
        let model = self.model.clone().or_else(|| client.first_model());

        let began = Instant::now();
        let results = self.run_users(&client, model.as_deref())?;
        Ok(Summary::new(results, began.elapsed()))
    }

    fn run_users(&self, client: &Client, model: Option<&str>) -> Result<Vec<RequestResult>> {
        let queue = RequestQueue::new(self.request_count.unwrap_or(self.concurrency));
        let user_count = self.concurrency.min(queue.length);
        thread::scope(|scope| {
            let mut users = Vec::new();
            for _ in 0..user_count {
                let user = thread::Builder::new()
                    .spawn_scoped(scope, || self.run_user(&queue, client, model))
                    // Otherwise the users that have started would work through the whole queue.
                    .inspect_err(|_| queue.clear())
                    .or_machine_fault(|| "start a thread")?;
                users.push(user);
            }
            let mut results = Vec::new();
            for user in users {
                results.extend(user.join().expect("no user panics"));
            }
            Ok(results)
        })
    }

    /// Sends one request after another, until the queue is empty.
    fn run_user(
        &self,
        queue: &RequestQueue,
        client: &Client,
        model: Option<&str>,
    ) -> Vec<RequestResult> {
        let mut results = Vec::new();
        while let Some(index) = queue.take() {
            results.push(client.complete(&self.request(index, model)));
        }
        results
    }

    /// The prompt is a list of token ids, so that its length is exact without a tokenizer.
    fn request(&self, index: u32, model: Option<&str>) -> Request {
        // The lengths do not depend on the seed, so that every run does the same amount of work.
        let mut length_rng = fastrand::Rng::with_seed(index.into());
        let prompt_tokens = self.random_length(self.prompt_tokens, &mut length_rng);
        let output_tokens = self.random_length(self.output_tokens, &mut length_rng);

        let token_seed = (u64::from(self.seed) << 32) | u64::from(index);
        let mut token_rng = fastrand::Rng::with_seed(token_seed);
        let prompt: Vec<u32> = (0..prompt_tokens)
            .map(|_| token_rng.u32(FIRST_TOKEN..self.vocabulary))
            .collect();

        let mut body = json!({
            "prompt": prompt,
            "max_tokens": output_tokens,
            "temperature": 0.0,
            "ignore_eos": true,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        if let Some(model) = model {
            body["model"] = model.into();
        }
        Request {
            body: body.to_string(),
            prompt_tokens: prompt_tokens.into(),
        }
    }

    fn random_length(&self, mean: u32, rng: &mut fastrand::Rng) -> u32 {
        let spread = (f64::from(mean) * self.range_ratio) as u32;
        rng.u32(mean - spread..=mean + spread)
    }
}

/// Hands out the indexes of the requests, each to one user.
struct RequestQueue {
    next: AtomicU32,
    length: u32,
}

impl RequestQueue {
    fn new(length: u32) -> Self {
        Self {
            next: AtomicU32::new(0),
            length,
        }
    }

    fn take(&self) -> Option<u32> {
        let advance = |index| (index < self.length).then(|| index + 1);
        self.next
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance)
            .ok()
    }

    fn clear(&self) {
        self.next.store(self.length, Ordering::Relaxed);
    }
}
