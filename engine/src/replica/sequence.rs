//! One sample of one prompt, on its way to an output.

use std::sync::Arc;

use super::sampler;
use crate::api::{FinishReason, Output, Piece, SamplingParams};
use crate::model::{KvCache, Segment};
use crate::rng::Rng;

pub(super) struct Sequence {
    pub request: u64,
    /// Its place among the request's outputs.
    pub index: usize,
    pub kv: KvCache,
    pub output: Output,
    tokens: Vec<u8>,
    params: Arc<SamplingParams>,
    rng: Rng,
    /// How much of the text has left in pieces.
    sent: usize,
}

impl Sequence {
    pub(super) fn new(
        request: u64,
        index: usize,
        prompt: &[u8],
        params: Arc<SamplingParams>,
    ) -> Self {
        // Not keyed by the prompt's place, which differs with the batch and with --dp.
        let rng = Rng::keyed(
            [params.seed, (index % params.n) as u64]
                .into_iter()
                .chain(prompt.iter().copied().map(u64::from)),
        );
        let output = Output {
            prompt_tokens: prompt.len(),
            ..Default::default()
        };
        Self {
            request,
            index,
            kv: KvCache::default(),
            output,
            tokens: prompt.into(),
            params,
            rng,
            sent: 0,
        }
    }

    pub(super) fn prompt(&self) -> &[u8] {
        &self.tokens[..self.output.prompt_tokens]
    }

    /// Prompt tokens that the model has yet to read.
    pub(super) fn unread(&self) -> usize {
        self.output.prompt_tokens.saturating_sub(self.kv.len())
    }

    pub(super) fn segment(&mut self, count: usize) -> Segment<'_> {
        Segment {
            tokens: &self.tokens[self.kv.len()..][..count],
            kv: &mut self.kv,
        }
    }

    /// Samples a token, and finishes the output if that was its last.
    pub(super) fn advance(&mut self, logits: &[f32]) {
        let (token, logprob) = sampler::sample(logits, &self.tokens, &self.params, &mut self.rng);
        self.tokens.push(token);
        let output = &mut self.output;
        output.text.push(token.into());
        output.logprobs.push(logprob);
        if let Some(kept) = self
            .params
            .stop
            .iter()
            .filter_map(|word| output.text.strip_suffix(word))
            .map(str::len)
            .min()
        {
            output.text.truncate(kept);
            output.finish_reason = Some(FinishReason::Stop);
        } else if output.logprobs.len() == self.params.max_new_tokens {
            output.finish_reason = Some(FinishReason::Length);
        }
    }

    /// The text since the last piece, short of a tail that may yet become a stop word.
    pub(super) fn piece(&mut self) -> Piece {
        let Output {
            ref text,
            finish_reason,
            ..
        } = self.output;
        let open = |&at: &usize| {
            finish_reason.is_none() && self.params.stop.iter().any(|w| w.starts_with(&text[at..]))
        };
        let end = (self.sent..text.len()).find(open).unwrap_or(text.len());
        let start = std::mem::replace(&mut self.sent, end);
        Piece {
            index: self.index,
            text: text[start..end].to_owned(),
            finish_reason,
        }
    }
}
