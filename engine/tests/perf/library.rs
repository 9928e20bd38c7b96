//! Benchmarks of whole requests through the library. They cover the step loop and the model, but
//! not HTTP.

use engine::{Command, Config, Device, Generate, Limits, Pool, SamplingParams};

use crate::measure::{cost, pin_to_current_cpu, report};

const ROUNDS: usize = 500;
const CALLS_PER_ROUND: usize = 1;

/// Reports the cost of a request. Keep requests short, so that some round runs undisturbed by other
/// programs.
fn benchmark_request(prompt: &str, max_new_tokens: usize) {
    pin_to_current_cpu();
    let config = Config {
        device: Device::Auto,
        tp: 1,
        seed: 0,
        limits: Limits {
            max_batch: 32,
            max_prefill_tokens: 256,
        },
        cache_blocks: 0,
    };
    let pool = Pool::start(config, 1).unwrap();
    // The replica answers only once its weights are loaded, so this call keeps loading out of the
    // measurement.
    pool.call(&Command::Describe).unwrap();

    let command = Command::Generate(Generate {
        text: vec![prompt.into()],
        sampling_params: SamplingParams {
            max_new_tokens,
            ..Default::default()
        },
    });
    let cost = cost(ROUNDS, CALLS_PER_ROUND, || {
        let outputs = pool.call(&command).unwrap();
        let text = outputs[0]["text"].as_str().unwrap();
        assert_eq!(text.len(), max_new_tokens);
    });
    report([(String::new(), cost)]);
}

#[test]
fn prefill() {
    benchmark_request("Once upon a time", 1);
}

#[test]
fn decode() {
    benchmark_request("a", 16);
}
