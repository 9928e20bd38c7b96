//! The host's work in one step, module by module, with no forward pass in the timed part.

use engine::{
    Cpu, KvCache, Limits, Model, PrefixCache, Rng, SamplingParams, Segment, VOCABULARY, next_step,
    sample,
};

use crate::measure::{cost, report};

const BATCHES: [usize; 9] = [1, 2, 4, 8, 16, 32, 64, 128, 256];

/// A round covers `sequences` whatever the batch, so that small batches outlast reading the clock.
fn over_batches<T>(sequences: usize, mut step: impl FnMut(usize) -> T) {
    report(BATCHES.map(|batch| {
        (
            format!("batch {batch:03}"),
            cost(30, sequences.div_ceil(batch), || step(batch)),
        )
    }));
}

#[test]
fn scheduler() {
    let prefilling: Vec<usize> = (0..512).map(|at| (at + 1) % 4 * 40).collect();
    over_batches(4096, |max_batch| {
        let limits = Limits {
            max_batch,
            max_prefill_tokens: 2048,
        };
        let steps =
            [&prefilling[..], &[0; 512]].map(|unread| next_step(unread.iter().copied(), limits));
        assert!(steps[0].stage != steps[1].stage && steps[1].tokens.len() == max_batch);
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
    over_batches(64, |batch| {
        for row in logits.chunks_exact(VOCABULARY).take(batch) {
            assert!(sample(row, &history, &params, &mut rng).1 < 0.0);
        }
    });
}

/// Each sequence stores a new prompt in a full cache, which evicts, and then finds it again.
#[test]
fn kv_cache() {
    let (mut prompt, mut kv) = ([b'a'; 17], KvCache::default());
    Model::new(Box::<Cpu>::default(), 0)
        .unwrap()
        .forward(&mut [Segment {
            tokens: &prompt,
            kv: &mut kv,
        }])
        .unwrap();
    let (mut cache, mut count) = (PrefixCache::new(32), 0u64);
    over_batches(64, |batch| {
        for _ in 0..batch {
            count += 1;
            prompt[..8].copy_from_slice(&count.to_le_bytes());
            cache.store(&prompt, &kv);
            assert_eq!(cache.lookup(&prompt).len(), 16);
        }
    });
}
