//! Causal multi-head attention over the KV cache.

use super::kv::ENTRY;
use super::{DIM, HEAD_DIM, Segment};

/// `projected` holds a query, a key and a value for each token of the batch.
pub(super) fn attend(layer: usize, batch: &mut [Segment], projected: &[f32]) -> Vec<f32> {
    let mut rows = projected.chunks_exact(DIM + ENTRY);
    let mut output = Vec::with_capacity(rows.len() * DIM);
    for segment in batch {
        let cache = &mut segment.kv.layers[layer];
        for row in rows.by_ref().take(segment.tokens.len()) {
            // Appending one token at a time is the causal mask.
            cache.extend_from_slice(&row[DIM..]);
            for (head, query) in row[..DIM].as_chunks().0.iter().enumerate() {
                output.extend(attend_head(query, cache, head * HEAD_DIM));
            }
        }
    }
    output
}

fn attend_head(query: &[f32; HEAD_DIM], cache: &[f32], offset: usize) -> [f32; HEAD_DIM] {
    let entries = cache.as_chunks::<ENTRY>().0;
    let scale = (HEAD_DIM as f32).sqrt().recip();
    let scores: Vec<f32> = entries
        .iter()
        .map(|entry| {
            query
                .iter()
                .zip(&entry[offset..][..HEAD_DIM])
                .map(|(q, k)| q * k)
                .sum::<f32>()
                * scale
        })
        .collect();
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    let (mut mixed, mut total) = ([0.0; HEAD_DIM], 0.0);
    for (score, entry) in scores.iter().zip(entries) {
        let weight = (score - highest).exp();
        total += weight;
        mixed
            .iter_mut()
            .zip(&entry[DIM + offset..][..HEAD_DIM])
            .for_each(|(sum, value)| *sum += weight * value);
    }
    mixed.map(|sum| sum / total)
}
