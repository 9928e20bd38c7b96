//! Helpers that the unit tests of this folder share.

use proptest::test_runner::{Config, RngSeed};

use crate::error::{Diagnostic, Error};

/// Makes a property test try the same cases on every run. `PROPTEST_CASES` raises their number.
pub fn fixed_seed() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The errors of a failed parse, as the user would see them.
#[track_caller]
pub fn error_text<T>(result: Result<T, Vec<Diagnostic>>) -> String {
    let errors = result.err().expect("the input should be refused");
    Error::from(errors).to_string()
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}
