//! Causal multi-head attention over the KV cache.

use super::kv::ENTRY;
use super::{DIM, HEAD_DIM, Segment};

/// Appends each token's key and value to its sequence's cache, and returns a row of attention
/// output for each token.
///
/// `projected` holds a query, a key and a value for each token of the batch.
pub(super) fn attend(layer: usize, batch: &mut [Segment], projected: &[f32]) -> Vec<f32> {
    let mut rows = projected.chunks_exact(DIM + ENTRY);
    let mut output = Vec::with_capacity(rows.len() * DIM);
    for segment in batch {
        let cache = &mut segment.kv.layers[layer];
        for row in rows.by_ref().take(segment.tokens.len()) {
            // Tokens enter the cache one at a time, so none can attend to a later one, and no
            // causal mask is needed.
            let (queries, key_and_value) = row.split_at(DIM);
            cache.extend_from_slice(key_and_value);
            let (head_queries, _) = queries.as_chunks();
            for (head, query) in head_queries.iter().enumerate() {
                output.extend(attend_head(query, cache, head * HEAD_DIM));
            }
        }
    }
    output
}

/// Computes one head's output. `offset` is where that head's slice starts within a key or a value.
fn attend_head(query: &[f32; HEAD_DIM], cache: &[f32], offset: usize) -> [f32; HEAD_DIM] {
    let (entries, _) = cache.as_chunks::<ENTRY>();
    let scale = (HEAD_DIM as f32).sqrt().recip();
    let scores: Vec<f32> = entries
        .iter()
        .map(|entry| dot(query, &entry[offset..][..HEAD_DIM]) * scale)
        .collect();

    // The output is the mean of the values, weighted by the softmax of the scores.
    let highest_score = scores.iter().copied().fold(f32::MIN, f32::max);
    let mut weighted_sums = [0.0; HEAD_DIM];
    let mut total_weight = 0.0;
    for (score, entry) in scores.iter().zip(entries) {
        let weight = (score - highest_score).exp();
        total_weight += weight;
        let values = &entry[DIM + offset..][..HEAD_DIM];
        for (sum, value) in weighted_sums.iter_mut().zip(values) {
            *sum += weight * value;
        }
    }
    weighted_sums.map(|sum| sum / total_weight)
}

fn dot(query: &[f32; HEAD_DIM], key: &[f32]) -> f32 {
    query.iter().zip(key).map(|(q, k)| q * k).sum()
}
