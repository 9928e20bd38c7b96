//! Benchmarks of the host's work in one step, module by module. The forward pass is not timed.

use engine::{
    Cpu, KvCache, Limits, Model, PrefixCache, Rng, SamplingParams, Segment, VOCABULARY, next_step,
    sample,
};

use crate::measure::{cost, report};

const BATCH_SIZES: [usize; 9] = [1, 2, 4, 8, 16, 32, 64, 128, 256];
const ROUNDS: usize = 30;

/// Reports the cost of `step` at each batch size.
///
/// A round repeats `step` until it has covered `sequences_per_round`, so that even with a small
/// batch it takes much longer than reading the clock.
fn benchmark_batch_sizes<T>(sequences_per_round: usize, mut step: impl FnMut(usize) -> T) {
    let mut costs = Vec::new();
    for batch_size in BATCH_SIZES {
        let calls_per_round = sequences_per_round.div_ceil(batch_size);
        let cost = cost(ROUNDS, calls_per_round, || step(batch_size));
        costs.push((format!("batch {batch_size:03}"), cost));
    }
    report(costs);
}

/// Schedules one prefill step and one decode step, each from a queue of 512 sequences.
#[test]
fn scheduler() {
    let prefilling: Vec<usize> = (0..512).map(|index| (index + 1) % 4 * 40).collect();
    let decoding = [0; 512];
    benchmark_batch_sizes(4096, |max_batch| {
        let limits = Limits {
            max_batch,
            max_prefill_tokens: 2048,
        };
        let prefill = next_step(prefilling.iter().copied(), limits);
        let decode = next_step(decoding.iter().copied(), limits);
        assert!(prefill.stage != decode.stage);
        assert!(decode.tokens.len() == max_batch);
    });
}

#[test]
fn sampler() {
    let mut rng = Rng::keyed([0]);
    let logits: Vec<f32> = (0..256 * VOCABULARY)
        .map(|_| rng.unit() * 8.0 - 4.0)
        .collect();
    let history = b"a history of some length ".repeat(8);
    let params = SamplingParams {
        temperature: 0.8,
        repetition_penalty: 1.2,
        ..Default::default()
    };
    benchmark_batch_sizes(64, |batch_size| {
        for row in logits.chunks_exact(VOCABULARY).take(batch_size) {
            let (_, logprob) = sample(row, &history, &params, &mut rng);
            assert!(logprob < 0.0);
        }
    });
}

/// Each sequence stores a new prompt in a full cache, which causes an eviction, and then looks the
/// prompt up.
#[test]
fn kv_cache() {
    let mut prompt = [b'a'; 17];
    let mut kv = KvCache::default();
    let mut model = Model::new(Box::<Cpu>::default(), 0).unwrap();
    let segment = Segment {
        tokens: &prompt,
        kv: &mut kv,
    };
    model.forward(&mut [segment]).unwrap();
    // Only the keys and values are needed, so the weights are freed before the timing starts.
    drop(model);

    let mut cache = PrefixCache::new(32);
    let mut prompt_number = 0u64;
    benchmark_batch_sizes(64, |batch_size| {
        for _ in 0..batch_size {
            prompt_number += 1;
            prompt[..8].copy_from_slice(&prompt_number.to_le_bytes());
            cache.store(&prompt, &kv);
            assert_eq!(cache.lookup(&prompt).len(), 16);
        }
    });
}
