//! Whole requests through the library: the step loop and the model, without HTTP.

use engine::{Command, Config, Device, Generate, Limits, Pool, SamplingParams};

use crate::measure::{cost, pin, report};

/// Reports the cost of a request. These are short, so that some meet a quiet moment.
fn request(text: Vec<Vec<u8>>, max_new_tokens: usize) {
    pin();
    let limits = Limits {
        max_batch: 32,
        max_prefill_tokens: 256,
    };
    let pool = Pool::start(
        Config {
            device: Device::Auto,
            tp: 1,
            seed: 0,
            limits,
            cache_blocks: 0,
        },
        1,
    )
    .unwrap();
    // This answer waits for the weights.
    pool.call(&Command::Describe).unwrap();
    let command = Command::Generate(Generate {
        text,
        sampling_params: SamplingParams {
            max_new_tokens,
            ..Default::default()
        },
    });
    let cost = cost(500, 1, || {
        assert_eq!(
            pool.call(&command).unwrap()[0]["text"]
                .as_str()
                .map(str::len),
            Some(max_new_tokens)
        );
    });
    report([(String::new(), cost)]);
}

#[test]
fn prefill() {
    request(vec!["Once upon a time".into()], 1);
}

#[test]
fn decode() {
    request(vec!["a".into()], 16);
}
