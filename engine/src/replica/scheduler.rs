//! Chooses the next batch: first come, first served, and prefill before decode.

use serde::{Deserialize, Serialize};

use crate::api::Stage;

/// The limits on the size of one step.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    /// The maximum number of sequences. The oldest ones are admitted, and the rest wait.
    pub max_batch: usize,
    /// The maximum number of prompt tokens, over all sequences.
    pub max_prefill_tokens: usize,
}

/// The work of one forward pass.
#[derive(Debug, PartialEq)]
pub struct Step {
    pub stage: Stage,
    /// How many tokens each admitted sequence feeds to the model. A sequence with 0 takes no part
    /// in this step.
    pub tokens: Vec<usize>,
}

impl Step {
    pub(super) fn token_count(&self) -> usize {
        self.tokens.iter().sum()
    }

    pub(super) fn sequence_count(&self) -> usize {
        self.tokens.iter().filter(|&&count| count > 0).count()
    }
}

/// Returns a prefill step if any admitted sequence has prompt tokens left, and otherwise a decode
/// step.
///
/// `unread` is the number of prompt tokens that each sequence has yet to prefill, in order of arrival.
pub fn next_step(unread: impl IntoIterator<Item = usize>, limits: Limits) -> Step {
    let mut tokens: Vec<usize> = unread.into_iter().take(limits.max_batch).collect();
    if tokens.iter().all(|&count| count == 0) {
        tokens.fill(1);
        return Step {
            stage: Stage::Decode,
            tokens,
        };
    }
    let mut budget = limits.max_prefill_tokens;
    for count in &mut tokens {
        *count = budget.min(*count);
        budget -= *count;
    }
    Step {
        stage: Stage::Prefill,
        tokens,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(unread: &[usize], expected_stage: Stage, expected_tokens: &[usize]) {
        let limits = Limits {
            max_batch: 3,
            max_prefill_tokens: 10,
        };
        let step = next_step(unread.iter().copied(), limits);
        assert_eq!(step.stage, expected_stage);
        assert_eq!(step.tokens, expected_tokens);
    }

    #[test]
    fn prefill_goes_before_decode() {
        check(&[0, 4, 0], Stage::Prefill, &[0, 4, 0]);
    }

    #[test]
    fn the_token_budget_cuts_a_prompt() {
        check(&[6, 6, 6], Stage::Prefill, &[6, 4, 0]);
        check(&[25], Stage::Prefill, &[10]);
    }

    #[test]
    fn a_full_batch_admits_nobody() {
        check(&[0, 0, 0, 5], Stage::Decode, &[1, 1, 1]);
    }
}
