//! Chooses the few tests through which a cause is tried, and what their labels say of the others.

use super::inquiry::Expectation;
use crate::results::triage::Label;

const SAMPLE_SIZE: usize = 3;
/// Up to this many tests are each confirmed by a trial before they are excused.
pub const MAX_CONFIRMED_ONE_BY_ONE: usize = 10;

/// The first, the middle and the last of these, or all if they are few. Neighbours tend to be
/// cases of one function, and would say less.
pub fn sample<T: Copy>(all: &[T]) -> Vec<T> {
    if all.len() <= SAMPLE_SIZE {
        return all.to_vec();
    }
    vec![all[0], all[all.len() / 2], all[all.len() - 1]]
}

/// What becomes of the tests of a cause that were not in its sample.
#[derive(Debug, PartialEq)]
pub enum ForTheRest {
    /// They take the sample's label, which excuses nothing.
    TakeLabel,
    /// A trial of each must confirm the sample's excuse.
    Confirm(Expectation),
    /// The sample disagrees, so each gets an inquiry of its own.
    Inquire,
}

/// `findings` has the label and the culprits of each test of the sample.
pub fn for_the_rest(findings: &[(Label, &[String])], has_noisy_numbers: bool) -> ForTheRest {
    if findings.windows(2).any(|pair| pair[0] != pair[1]) {
        return ForTheRest::Inquire;
    }
    match findings[0].0 {
        Label::New | Label::NeedsEarlierTests | Label::Unknown => ForTheRest::TakeLabel,
        Label::BrokenOnBase => ForTheRest::Confirm(Expectation::BrokenOnBase { has_noisy_numbers }),
        Label::Flaky => ForTheRest::Confirm(Expectation::Flaky),
    }
}
