//! Chooses the next batch: first come, first served, and prefill before decode.

use serde::{Deserialize, Serialize};

use crate::api::Stage;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub max_batch: usize,
    pub max_prefill_tokens: usize,
}

#[derive(Debug, PartialEq)]
pub struct Step {
    pub stage: Stage,
    /// How many tokens each admitted sequence feeds to the model; 0 sits this step out.
    pub tokens: Vec<usize>,
}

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

    fn check(unread: &[usize], stage: Stage, tokens: &[usize]) {
        let step = next_step(
            unread.iter().copied(),
            Limits {
                max_batch: 3,
                max_prefill_tokens: 10,
            },
        );
        assert_eq!(
            step,
            Step {
                stage,
                tokens: tokens.to_vec()
            }
        );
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
