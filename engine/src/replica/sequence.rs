//! A sequence is one sample of one prompt, while it is being generated.

use std::sync::Arc;

use super::sampler;
use crate::api::{FinishReason, Output, Piece, SamplingParams};
use crate::model::{KvCache, Segment};
use crate::rng::Rng;

pub(super) struct Sequence {
    pub request_id: u64,
    /// The index of this sequence's output in the request's answer.
    pub index: usize,
    pub kv: KvCache,
    pub output: Output,
    /// The prompt, followed by the tokens generated so far.
    tokens: Vec<u8>,
    params: Arc<SamplingParams>,
    rng: Rng,
    /// The length of the text that has been streamed in pieces already.
    streamed_len: usize,
}

impl Sequence {
    pub(super) fn new(
        request_id: u64,
        index: usize,
        prompt: &[u8],
        params: Arc<SamplingParams>,
    ) -> Self {
        // The prompt's index in the request must not affect sampling, because it varies with
        // batching and with --dp.
        let sample_number = index % params.n;
        let prompt_keys = prompt.iter().copied().map(u64::from);
        let rng = Rng::keyed(
            [params.seed, sample_number as u64]
                .into_iter()
                .chain(prompt_keys),
        );
        let output = Output {
            prompt_tokens: prompt.len(),
            ..Default::default()
        };
        Self {
            request_id,
            index,
            kv: KvCache::default(),
            output,
            tokens: prompt.into(),
            params,
            rng,
            streamed_len: 0,
        }
    }

    pub(super) fn prompt(&self) -> &[u8] {
        &self.tokens[..self.output.prompt_tokens]
    }

    pub(super) fn unread_prompt_tokens(&self) -> usize {
        self.output.prompt_tokens.saturating_sub(self.kv.len())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.output.finish_reason.is_some()
    }

    /// Returns the next `count` tokens that the model has not read yet.
    pub(super) fn next_segment(&mut self, count: usize) -> Segment<'_> {
        Segment {
            tokens: &self.tokens[self.kv.len()..][..count],
            kv: &mut self.kv,
        }
    }

    /// Samples a token, and finishes the output if that was its last.
    pub(super) fn advance(&mut self, logits: &[f32]) {
        let (token, logprob) = sampler::sample(logits, &self.tokens, &self.params, &mut self.rng);
        self.tokens.push(token);
        self.output.text.push(token.into());
        self.output.logprobs.push(logprob);
        if let Some(stop_word_start) = self.stop_word_start() {
            self.output.text.truncate(stop_word_start);
            self.output.finish_reason = Some(FinishReason::Stop);
        } else if self.output.logprobs.len() == self.params.max_new_tokens {
            self.output.finish_reason = Some(FinishReason::Length);
        }
    }

    /// If the text ends in any stop words, returns where the longest of them starts.
    fn stop_word_start(&self) -> Option<usize> {
        self.params
            .stop
            .iter()
            .filter_map(|word| self.output.text.strip_suffix(word))
            .map(str::len)
            .min()
    }

    /// Returns the text generated since the last piece, except for a tail that may yet become a
    /// stop word.
    pub(super) fn take_piece(&mut self) -> Piece {
        let start = self.streamed_len;
        let end = self.streamable_len();
        self.streamed_len = end;
        Piece {
            index: self.index,
            text: self.output.text[start..end].to_owned(),
            finish_reason: self.output.finish_reason,
        }
    }

    /// Returns the length of the text that no later stop word can remove.
    fn streamable_len(&self) -> usize {
        let text = &self.output.text;
        if self.is_finished() {
            return text.len();
        }
        for start in self.streamed_len..text.len() {
            let tail = &text[start..];
            if self.params.stop.iter().any(|word| word.starts_with(tail)) {
                return start;
            }
        }
        text.len()
    }
}
