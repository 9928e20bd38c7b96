//! Picks the next token from the logits.

use crate::api::SamplingParams;
use crate::model::FIRST_TOKEN;
use crate::rng::Rng;

/// Returns the next token, and its log-probability before temperature and penalty.
///
/// `history` is the prompt, followed by the tokens generated so far.
pub fn sample(logits: &[f32], history: &[u8], params: &SamplingParams, rng: &mut Rng) -> (u8, f32) {
    let scores = penalized(logits, history, params.repetition_penalty);
    let best = (0..scores.len())
        .max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
        .expect("logits are not empty");
    let index = if params.temperature == 0.0 {
        best
    } else {
        draw(&scores, scores[best], params.temperature, rng).unwrap_or(best)
    };
    (FIRST_TOKEN + index as u8, log_probability(logits, index))
}

/// Draws an index from the softmax of the scores. Returns `None` if rounding carries the draw past
/// the last index.
fn draw(scores: &[f64], highest_score: f64, temperature: f64, rng: &mut Rng) -> Option<usize> {
    // Subtracting the highest score keeps the exponentials from overflowing.
    let weights: Vec<f64> = scores
        .iter()
        .map(|score| ((score - highest_score) / temperature).exp())
        .collect();
    let total_weight: f64 = weights.iter().sum();
    let mut remaining = f64::from(rng.unit()) * total_weight;
    for (index, weight) in weights.iter().enumerate() {
        remaining -= weight;
        if remaining < 0.0 {
            return Some(index);
        }
    }
    None
}

/// Returns the log-softmax of `logits` at `index`.
fn log_probability(logits: &[f32], index: usize) -> f32 {
    let chosen = logits[index];
    let inverse_probability: f32 = logits.iter().map(|logit| (logit - chosen).exp()).sum();
    -inverse_probability.ln()
}

/// Applies the repetition penalty. A token in `history` is penalised once, however often it occurs
/// there.
fn penalized(logits: &[f32], history: &[u8], penalty: f64) -> Vec<f64> {
    let mut seen = [false; 256];
    for &token in history {
        seen[usize::from(token)] = true;
    }
    let seen_by_logit = &seen[usize::from(FIRST_TOKEN)..];
    let mut scores: Vec<f64> = logits.iter().copied().map(f64::from).collect();
    for (score, &was_seen) in scores.iter_mut().zip(seen_by_logit) {
        if !was_seen {
            continue;
        }
        // A penalty above 1 must lower the score, whatever its sign.
        if *score > 0.0 {
            *score /= penalty;
        } else {
            *score *= penalty;
        }
    }
    scores
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND_TOKEN: u8 = b'!';

    fn draws(logits: &[f32], temperature: f64, count: usize) -> Vec<(u8, f32)> {
        let params = SamplingParams {
            temperature,
            ..Default::default()
        };
        let mut rng = Rng::keyed([1]);
        (0..count)
            .map(|_| sample(logits, b"", &params, &mut rng))
            .collect()
    }

    #[test]
    fn zero_and_tiny_temperatures_are_greedy() {
        for temperature in [0.0, f64::MIN_POSITIVE] {
            for (token, _) in draws(&[1.0, 3.0, 2.9], temperature, 100) {
                assert_eq!(token, SECOND_TOKEN);
            }
        }
    }

    #[test]
    fn draws_follow_the_tempered_softmax() {
        for (temperature, expected) in [(1.0, 0.9), (2.0, 0.75)] {
            let hits = draws(&[0.0, 9f32.ln()], temperature, 10_000)
                .iter()
                .filter(|(token, _)| *token == SECOND_TOKEN)
                .count();
            let frequency = hits as f64 / 10_000.0;
            assert!(
                (frequency - expected).abs() < 0.02,
                "{hits} at {temperature}"
            );
        }
    }

    #[test]
    fn the_logprob_ignores_the_temperature() {
        let (_, logprob) = draws(&[0.0, 9f32.ln()], 0.0, 1)[0];
        assert!((logprob.exp() - 0.9).abs() < 1e-6);
    }

    #[test]
    fn the_penalty_lowers_seen_tokens_of_either_sign_once() {
        assert_eq!(
            penalized(&[4.0, -4.0, 4.0], b"  !\n\xff", 2.0),
            [2.0, -8.0, 4.0]
        );
    }
}
