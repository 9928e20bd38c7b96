//! One copy of the model with its queue and caches. Sequences of all requests share its batches.

mod prefix_cache;
mod profiler;
pub(crate) mod remote;
mod sampler;
mod scheduler;
mod sequence;

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Generate, Output, Piece, Stage, StartProfile, UpdateWeights};
use crate::matmul::{self, Device, sharded::Sharded};
use crate::model::{Model, VOCABULARY};
use crate::{Result, die};
pub use prefix_cache::PrefixCache;
use profiler::Profile;
pub use sampler::sample;
pub use scheduler::{Limits, next_step};
use sequence::Sequence;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Config {
    pub device: Device,
    pub tp: usize,
    pub seed: u64,
    pub limits: Limits,
    pub cache_blocks: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    Generate(Generate),
    /// The same, with a piece for each token ahead of the answer.
    Stream(Generate),
    ResetPrefixCache,
    UpdateWeights(UpdateWeights),
    StartProfile(StartProfile),
    StopProfile,
    Describe,
}

/// Items that the server joins with those of the other replicas, or why the command was refused.
pub type Answer = Result<Vec<Value>, String>;
type Reply = Box<dyn Fn(Message) + Send>;

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Piece(Piece),
    Done(Answer),
}

pub(crate) struct Job {
    pub command: Command,
    pub reply: Reply,
}

/// Runs a replica on a thread of this process.
pub(crate) fn start(config: Config, dp_rank: usize) -> Sender<Job> {
    let (sender, jobs) = mpsc::channel();
    std::thread::spawn(move || {
        Replica::load(config, dp_rank)
            .and_then(|it| it.run(&jobs))
            .unwrap_or_else(|e| die(e))
    });
    sender
}

/// A regression on demand, to try the performance gate with: each step takes a quarter longer.
static SLOWER: LazyLock<bool> =
    LazyLock::new(|| std::env::var("ENGINE_SLOWER").is_ok_and(|value| value == "1"));

struct Request {
    outputs: Vec<(usize, Output)>,
    expected: usize,
    stream: bool,
    reply: Reply,
}

#[derive(Default, Serialize)]
struct Counters {
    requests: u64,
    prefill_steps: usize,
    prefill_tokens: usize,
    decode_steps: usize,
    decode_tokens: usize,
}

struct Replica {
    dp_rank: usize,
    limits: Limits,
    model: Model,
    cache: PrefixCache,
    sequences: Vec<Sequence>,
    requests: HashMap<u64, Request>,
    profile: Option<Profile>,
    counters: Counters,
}

impl Replica {
    fn load(config: Config, dp_rank: usize) -> Result<Self> {
        let backend = match config.tp {
            1 => matmul::open(config.device, dp_rank)?,
            tp => Box::new(Sharded::spawn(
                config.device,
                dp_rank * tp..(dp_rank + 1) * tp,
            )?),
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

    fn accept(&mut self, Job { command, reply }: Job) -> Result<()> {
        let stream = matches!(command, Command::Stream(_));
        let answer = match command {
            Command::Generate(request) | Command::Stream(request) if request.text.is_empty() => {
                Ok(Vec::new())
            }
            Command::Generate(request) | Command::Stream(request) => {
                self.enqueue(request, stream, reply);
                return Ok(());
            }
            Command::ResetPrefixCache => self.flush().map(|()| Ok(Vec::new()))?,
            Command::UpdateWeights(UpdateWeights { seed }) => {
                self.flush()?;
                self.model.load(seed)?;
                Ok(Vec::new())
            }
            Command::StartProfile(request) => Profile::start(request, self.dp_rank)
                .and_then(|profile| self.profile.replace(profile).map(Profile::stop).transpose())
                .map(|_| Vec::new()),
            Command::StopProfile => match self.profile.take() {
                Some(profile) => profile
                    .stop()
                    .map(|paths| paths.iter().map(|p| p.to_string_lossy().into()).collect()),
                None => Err("no profile was started".to_owned()),
            },
            Command::Describe => Ok(vec![json!({
                "pid": std::process::id(), "shards": self.model.placement(), "seed": self.model.seed(),
                "sequences": self.sequences.len(), "cache_blocks": self.cache.len(), "counters": self.counters,
            })]),
        };
        reply(Message::Done(answer));
        Ok(())
    }

    fn enqueue(
        &mut self,
        Generate {
            text,
            sampling_params,
        }: Generate,
        stream: bool,
        reply: Reply,
    ) {
        self.counters.requests += 1;
        let (id, params) = (self.counters.requests, Arc::new(sampling_params));
        let expected = text.len() * params.n;
        self.sequences.extend(
            (0..expected).map(|at| Sequence::new(id, at, &text[at / params.n], params.clone())),
        );
        self.requests.insert(
            id,
            Request {
                outputs: Vec::new(),
                expected,
                stream,
                reply,
            },
        );
    }

    /// Finishes all sequences and empties the cache, so that nothing computed so far is used again.
    fn flush(&mut self) -> Result<()> {
        while !self.sequences.is_empty() {
            self.step()?;
        }
        self.cache.clear();
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        let began = Instant::now();
        for sequence in self
            .sequences
            .iter_mut()
            .take(self.limits.max_batch)
            .filter(|it| it.kv.len() == 0)
        {
            sequence.kv = self.cache.lookup(sequence.prompt());
            sequence.output.cached_tokens = sequence.kv.len();
        }
        let step = scheduler::next_step(self.sequences.iter().map(Sequence::unread), self.limits);
        let mut batch: Vec<_> = self
            .sequences
            .iter_mut()
            .zip(&step.tokens)
            .filter(|(_, count)| **count > 0)
            .collect();
        let mut segments: Vec<_> = batch
            .iter_mut()
            .map(|(sequence, count)| sequence.segment(**count))
            .collect();
        let logits = self.model.forward(&mut segments)?;
        let forwarded = Instant::now();
        for ((sequence, _), logits) in batch.into_iter().zip(logits.chunks_exact(VOCABULARY)) {
            if sequence.unread() == 0 {
                if step.stage == Stage::Prefill {
                    self.cache.store(sequence.prompt(), &sequence.kv);
                }
                sequence.advance(logits);
                if let Request {
                    stream: true,
                    reply,
                    ..
                } = &self.requests[&sequence.request]
                {
                    reply(Message::Piece(sequence.piece()));
                }
            }
        }
        if *SLOWER {
            let until = began.elapsed().mul_f64(1.25);
            while began.elapsed() < until {}
        }
        self.counters.add(step.stage, step.tokens.iter().sum());
        if let Some(profile) = &mut self.profile {
            profile.record(&step, [began, forwarded, Instant::now()]);
        }
        self.answer_finished();
        Ok(())
    }

    fn answer_finished(&mut self) {
        for sequence in self
            .sequences
            .extract_if(.., |it| it.output.finish_reason.is_some())
        {
            let mut request = self
                .requests
                .remove(&sequence.request)
                .expect("a request outlives its sequences");
            request.outputs.push((
                sequence.index,
                Output {
                    dp_rank: self.dp_rank,
                    ..sequence.output
                },
            ));
            if request.outputs.len() < request.expected {
                self.requests.insert(sequence.request, request);
            } else {
                request.outputs.sort_by_key(|(index, _)| *index);
                (request.reply)(Message::Done(Ok(request
                    .outputs
                    .iter()
                    .map(|(_, output)| json!(output))
                    .collect())));
            }
        }
    }
}

impl Counters {
    fn add(&mut self, stage: Stage, count: usize) {
        let (steps, tokens) = match stage {
            Stage::Prefill => (&mut self.prefill_steps, &mut self.prefill_tokens),
            Stage::Decode => (&mut self.decode_steps, &mut self.decode_tokens),
        };
        *steps += 1;
        *tokens += count;
    }
}
