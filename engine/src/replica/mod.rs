//! A replica is one copy of the model, with its own queue and caches. The sequences of all requests
//! share its batches.

mod command;
mod prefix_cache;
mod profiler;
pub(crate) mod remote;
mod request;
mod sampler;
mod scheduler;
mod sequence;

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Generate, Stage, StartProfile, UpdateWeights};
use crate::matmul::{self, Device, sharded::Sharded};
use crate::model::{Model, VOCABULARY};
use crate::{Result, die};
use command::Reply;
pub use command::{Answer, Command};
pub(crate) use command::{Job, Message};
pub use prefix_cache::PrefixCache;
use profiler::{Profile, StepTimes};
use request::{Delivery, Request};
pub use sampler::sample;
use scheduler::Step;
pub use scheduler::{Limits, next_step};
use sequence::Sequence;

/// `ENGINE_SLOWER=1` makes each step take a quarter longer: a deliberate regression to test the performance gate with.
static SLOWED_ON_PURPOSE: LazyLock<bool> =
    LazyLock::new(|| std::env::var("ENGINE_SLOWER").is_ok_and(|value| value == "1"));

/// The settings of each replica, from the command line.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Config {
    pub device: Device,
    /// The number of processes that share each matrix product (tensor parallelism).
    pub tp: usize,
    /// The seed of the initial weights.
    pub seed: u64,
    pub limits: Limits,
    /// The capacity of the prefix cache.
    pub cache_blocks: usize,
}

/// Runs a replica on a thread of this process, and returns its queue of jobs.
pub(crate) fn start(config: Config, dp_rank: usize) -> Sender<Job> {
    let (sender, jobs) = mpsc::channel();
    std::thread::spawn(move || {
        let replica = Replica::load(config, dp_rank).unwrap_or_else(|error| die(error));
        replica.run(&jobs).unwrap_or_else(|error| die(error));
    });
    sender
}

/// The totals since the replica started, as `/server_info` shows them.
#[derive(Default, Serialize)]
struct Counters {
    requests: u64,
    prefill_steps: usize,
    prefill_tokens: usize,
    decode_steps: usize,
    decode_tokens: usize,
}

impl Counters {
    fn count_step(&mut self, step: &Step) {
        match step.stage {
            Stage::Prefill => {
                self.prefill_steps += 1;
                self.prefill_tokens += step.token_count();
            }
            Stage::Decode => {
                self.decode_steps += 1;
                self.decode_tokens += step.token_count();
            }
        }
    }
}

struct Replica {
    dp_rank: usize,
    limits: Limits,
    model: Model,
    cache: PrefixCache,
    /// The unfinished sequences, in order of arrival.
    sequences: Vec<Sequence>,
    /// The unanswered requests, by id.
    requests: HashMap<u64, Request>,
    profile: Option<Profile>,
    counters: Counters,
}

impl Replica {
    fn load(config: Config, dp_rank: usize) -> Result<Self> {
        let first_rank = dp_rank * config.tp;
        let backend = if config.tp == 1 {
            matmul::open(config.device, first_rank)?
        } else {
            let ranks = first_rank..first_rank + config.tp;
            Box::new(Sharded::spawn(config.device, ranks)?)
        };
        Ok(Self {
            dp_rank,
            limits: config.limits,
            model: Model::new(backend, config.seed)?,
            cache: PrefixCache::new(config.cache_blocks),
            sequences: Vec::new(),
            requests: HashMap::new(),
            profile: None,
            counters: Counters::default(),
        })
    }

    /// Serves jobs until the queue closes. Waiting jobs are accepted before each step, so that they
    /// join its batch.
    fn run(mut self, jobs: &Receiver<Job>) -> Result<()> {
        while let Ok(job) = jobs.recv() {
            self.accept(job)?;
            while !self.sequences.is_empty() {
                match jobs.try_recv() {
                    Ok(job) => self.accept(job)?,
                    Err(_) => self.step()?,
                }
            }
        }
        Ok(())
    }

    /// Queues a generation request, or carries out any other command at once.
    ///
    /// An error from this function is fatal. A refused command is instead reported in its answer.
    fn accept(&mut self, job: Job) -> Result<()> {
        let answer = match job.command {
            Command::Generate(generate) => {
                self.enqueue(generate, Delivery::Whole, job.reply);
                return Ok(());
            }
            Command::Stream(generate) => {
                self.enqueue(generate, Delivery::Streamed, job.reply);
                return Ok(());
            }
            Command::ResetPrefixCache => {
                self.drain_and_clear_cache()?;
                Ok(Vec::new())
            }
            Command::UpdateWeights(UpdateWeights { seed }) => {
                self.drain_and_clear_cache()?;
                self.model.load(seed)?;
                Ok(Vec::new())
            }
            Command::StartProfile(settings) => self.start_profile(settings),
            Command::StopProfile => self.stop_profile(),
            Command::Describe => Ok(vec![self.describe()]),
        };
        (job.reply)(Message::Done(answer));
        Ok(())
    }

    /// Adds a sequence for each sample of each prompt.
    fn enqueue(&mut self, generate: Generate, delivery: Delivery, reply: Reply) {
        if generate.text.is_empty() {
            reply(Message::Done(Ok(Vec::new())));
            return;
        }
        self.counters.requests += 1;
        let request_id = self.counters.requests;
        let params = Arc::new(generate.sampling_params);
        let output_count = generate.text.len() * params.n;
        for index in 0..output_count {
            let prompt = &generate.text[index / params.n];
            let sequence = Sequence::new(request_id, index, prompt, Arc::clone(&params));
            self.sequences.push(sequence);
        }
        let request = Request::new(output_count, delivery, reply);
        self.requests.insert(request_id, request);
    }

    /// Finishes all sequences and empties the cache, so that nothing computed so far is used again.
    fn drain_and_clear_cache(&mut self) -> Result<()> {
        while !self.sequences.is_empty() {
            self.step()?;
        }
        self.cache.clear();
        Ok(())
    }

    /// Starts a profile, and writes the traces of the previous one if it is still running.
    fn start_profile(&mut self, settings: StartProfile) -> Answer {
        let profile = Profile::start(settings, self.dp_rank)?;
        if let Some(previous) = self.profile.replace(profile) {
            previous.stop()?;
        }
        Ok(Vec::new())
    }

    fn stop_profile(&mut self) -> Answer {
        let profile = self.profile.take().ok_or("no profile was started")?;
        let paths = profile.stop()?;
        Ok(paths
            .iter()
            .map(|path| json!(path.to_string_lossy()))
            .collect())
    }

    fn describe(&self) -> Value {
        json!({
            "pid": std::process::id(),
            "shards": self.model.placement(),
            "seed": self.model.seed(),
            "sequences": self.sequences.len(),
            "cache_blocks": self.cache.len(),
            "counters": self.counters,
        })
    }

    /// Runs one batch through the model.
    fn step(&mut self) -> Result<()> {
        let began = Instant::now();
        self.load_cached_prefixes();
        let unread = self.sequences.iter().map(Sequence::unread_prompt_tokens);
        let step = scheduler::next_step(unread, self.limits);
        let logits = self.forward(&step)?;
        let forward_ended = Instant::now();
        self.sample_tokens(&step, &logits);

        if *SLOWED_ON_PURPOSE {
            let slowed_duration = began.elapsed().mul_f64(1.25);
            while began.elapsed() < slowed_duration {}
        }
        self.counters.count_step(&step);
        if let Some(profile) = &mut self.profile {
            let times = StepTimes {
                began,
                forward_ended,
                ended: Instant::now(),
            };
            profile.record(&step, &times);
        }
        self.answer_finished_requests();
        Ok(())
    }

    /// Gives each admitted sequence that has not started yet the longest cached prefix of its
    /// prompt.
    fn load_cached_prefixes(&mut self) {
        for sequence in self.sequences.iter_mut().take(self.limits.max_batch) {
            if sequence.kv.len() == 0 {
                sequence.kv = self.cache.lookup(sequence.prompt());
                sequence.output.cached_tokens = sequence.kv.len();
            }
        }
    }

    /// Returns a row of logits for each sequence that takes part in the step.
    fn forward(&mut self, step: &Step) -> Result<Vec<f32>> {
        let mut segments: Vec<_> = participants(&mut self.sequences, step)
            .map(|(sequence, token_count)| sequence.next_segment(token_count))
            .collect();
        self.model.forward(&mut segments)
    }

    /// Samples a token for each sequence of the step whose prompt has been read completely.
    fn sample_tokens(&mut self, step: &Step, logits: &[f32]) {
        let rows = logits.chunks_exact(VOCABULARY);
        for ((sequence, _), row) in participants(&mut self.sequences, step).zip(rows) {
            if sequence.unread_prompt_tokens() > 0 {
                continue;
            }
            if step.stage == Stage::Prefill {
                self.cache.store(sequence.prompt(), &sequence.kv);
            }
            sequence.advance(row);
            let request = &self.requests[&sequence.request_id];
            if request.delivery == Delivery::Streamed {
                (request.reply)(Message::Piece(sequence.take_piece()));
            }
        }
    }

    /// Removes the finished sequences, and answers each request that has no others left.
    fn answer_finished_requests(&mut self) {
        for mut sequence in self
            .sequences
            .extract_if(.., |sequence| sequence.is_finished())
        {
            let mut request = self
                .requests
                .remove(&sequence.request_id)
                .expect("a request outlives its sequences");
            sequence.output.dp_rank = self.dp_rank;
            request.add_output(sequence.index, sequence.output);
            if request.is_complete() {
                request.send_answer();
            } else {
                self.requests.insert(sequence.request_id, request);
            }
        }
    }
}

/// Returns the sequences that take part in `step`, each with the number of tokens that it feeds to
/// the model.
fn participants<'a>(
    sequences: &'a mut [Sequence],
    step: &Step,
) -> impl Iterator<Item = (&'a mut Sequence, usize)> {
    sequences
        .iter_mut()
        .zip(step.tokens.iter().copied())
        .filter(|(_, token_count)| *token_count > 0)
}
