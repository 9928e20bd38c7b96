mod config;
mod entry;
mod lists;
mod registration;
mod text;
mod waivers;

use proptest::test_runner::{Config, RngSeed};

use crate::error::{Diagnostic, Error};

/// `PROPTEST_CASES` raises the number of cases.
fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

#[track_caller]
fn refusal<T>(result: Result<T, Vec<Diagnostic>>) -> String {
    Error::from(result.err().expect("the input should be refused")).to_string()
}

#[track_caller]
fn assert_says(said: &str, words: &str) {
    assert!(said.contains(words), "`{words}` is not in:\n{said}");
}
