//! Tests of the forward pass and the KV cache, on the CPU.

use super::*;
use crate::matmul::Cpu;

const TEXT: &[u8] = b"the quick brown fox jumps";

fn model(seed: u64) -> Model {
    Model::new(Box::<Cpu>::default(), seed).unwrap()
}

fn feed(model: &mut Model, tokens: &[u8], kv: &mut KvCache) -> Vec<f32> {
    model.forward(&mut [Segment { tokens, kv }]).unwrap()
}

fn logits(model: &mut Model, tokens: &[u8]) -> Vec<f32> {
    feed(model, tokens, &mut KvCache::default())
}

#[test]
fn any_chunking_of_a_prompt_gives_the_same_logits() {
    let mut model = model(0);
    let whole = logits(&mut model, TEXT);
    for size in [1, 2, 7, 24] {
        let mut kv = KvCache::default();
        let mut last_logits = Vec::new();
        for chunk in TEXT.chunks(size) {
            last_logits = feed(&mut model, chunk, &mut kv);
        }
        assert_eq!(last_logits, whole);
        assert_eq!(kv.len(), TEXT.len());
    }
}

#[test]
fn sequences_of_a_batch_do_not_see_each_other() {
    let mut model = model(0);
    let batch = &mut [
        Segment {
            tokens: TEXT,
            kv: &mut KvCache::default(),
        },
        Segment {
            tokens: b"dog",
            kv: &mut KvCache::default(),
        },
    ];
    let together = model.forward(batch).unwrap();
    let separately = [logits(&mut model, TEXT), logits(&mut model, b"dog")].concat();
    assert_eq!(together, separately);
}

#[test]
fn a_cache_rebuilt_from_copies_continues_the_sequence() {
    let mut model = model(0);
    let mut kv = KvCache::default();
    let whole = feed(&mut model, TEXT, &mut kv);
    let mut rebuilt = kv.copy(0..4);
    rebuilt.append(&kv.copy(4..10));
    assert_eq!(feed(&mut model, &TEXT[10..], &mut rebuilt), whole);
}

#[test]
fn earlier_tokens_and_their_order_matter() {
    let mut model = model(0);
    assert_ne!(logits(&mut model, b"abz"), logits(&mut model, b"cbz"));
    assert_ne!(logits(&mut model, b"abz"), logits(&mut model, b"baz"));
}

#[test]
fn loading_a_seed_replaces_every_weight() {
    let mut updated = model(0);
    let before = logits(&mut updated, TEXT);
    updated.load(1).unwrap();
    assert_ne!(logits(&mut updated, TEXT), before);
    assert_eq!(logits(&mut updated, TEXT), logits(&mut model(1), TEXT));
}

#[test]
fn every_byte_and_position_gives_finite_logits() {
    let tokens: Vec<u8> = (0..=255).cycle().take(CONTEXT).collect();
    let logits = logits(&mut model(0), &tokens);
    assert_eq!(logits.len(), VOCABULARY);
    assert!(logits.iter().all(|logit| logit.is_finite()));
}
