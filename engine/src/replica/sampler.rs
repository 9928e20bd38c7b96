//! Picks the next token from the logits.

use crate::api::SamplingParams;
use crate::model::FIRST_TOKEN;
use crate::rng::Rng;

/// The token and its log-probability under the unchanged logits. `history` includes the prompt.
pub fn sample(logits: &[f32], history: &[u8], params: &SamplingParams, rng: &mut Rng) -> (u8, f32) {
    let scores = penalized(logits, history, params.repetition_penalty);
    let best = (0..scores.len())
        .max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
        .expect("logits are not empty");
    let index = if params.temperature == 0.0 {
        best
    } else {
        let weights: Vec<f64> = scores
            .iter()
            .map(|x| ((x - scores[best]) / params.temperature).exp())
            .collect();
        let mut left = f64::from(rng.unit()) * weights.iter().sum::<f64>();
        let drawn = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        drawn.unwrap_or(best)
    };
    let logprob = -logits
        .iter()
        .map(|logit| (logit - logits[index]).exp())
        .sum::<f32>()
        .ln();
    (FIRST_TOKEN + index as u8, logprob)
}

/// A token that was seen is penalised once, however often it was seen.
fn penalized(logits: &[f32], history: &[u8], penalty: f64) -> Vec<f64> {
    let mut seen = [false; 256];
    history
        .iter()
        .for_each(|&token| seen[usize::from(token)] = true);
    let score = |(&logit, &seen): (&f32, &bool)| match f64::from(logit) {
        logit if !seen => logit,
        logit if logit > 0.0 => logit / penalty,
        logit => logit * penalty,
    };
    logits
        .iter()
        .zip(&seen[usize::from(FIRST_TOKEN)..])
        .map(score)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draws(logits: &[f32], temperature: f64, count: usize) -> Vec<(u8, f32)> {
        let (params, mut rng) = (
            SamplingParams {
                temperature,
                ..Default::default()
            },
            Rng::keyed([1]),
        );
        (0..count)
            .map(|_| sample(logits, b"", &params, &mut rng))
            .collect()
    }

    #[test]
    fn zero_and_tiny_temperatures_are_greedy() {
        for temperature in [0.0, f64::MIN_POSITIVE] {
            assert!(
                draws(&[1.0, 3.0, 2.9], temperature, 100)
                    .iter()
                    .all(|draw| draw.0 == b'!')
            );
        }
    }

    #[test]
    fn draws_follow_the_tempered_softmax() {
        for (temperature, expected) in [(1.0, 0.9), (2.0, 0.75)] {
            let hits = draws(&[0.0, 9f32.ln()], temperature, 10_000)
                .iter()
                .filter(|draw| draw.0 == b'!')
                .count();
            assert!(
                (hits as f64 / 10_000.0 - expected).abs() < 0.02,
                "{hits} at {temperature}"
            );
        }
    }

    #[test]
    fn the_logprob_ignores_the_temperature() {
        assert!((draws(&[0.0, 9f32.ln()], 0.0, 1)[0].1.exp() - 0.9).abs() < 1e-6);
    }

    #[test]
    fn the_penalty_lowers_seen_tokens_of_either_sign_once() {
        assert_eq!(
            penalized(&[4.0, -4.0, 4.0], b"  !\n\xff", 2.0),
            [2.0, -8.0, 4.0]
        );
    }
}
