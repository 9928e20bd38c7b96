//! The inquiry into one red test: from the trials so far, either the next trial or the label.
//!
//! A wrong excuse lets a fault into the main branch, and wrong blame only costs a look. So one
//! pass on the base is enough for `new`, while `flaky` and `broken_on_base` take several trials.
//! The counts are chosen for tests that flake one time in ten.

mod base;
mod flakes;
mod trials;

use self::trials::Trials;
use super::failure::{Failure, Observation, most_common};
use crate::results::triage::{Label, Tally};
use crate::results::verdict::Outcome;

/// A test that fails this often in one way, and never passes, is broken. A flake gets that far
/// one time in 10,000.
const FAILURES_OF_BROKEN_TEST: usize = 4;
/// An import rarely flakes, and each trial of one collects the whole stage.
const FAILURES_OF_BROKEN_IMPORT: usize = 2;
/// A test that fails in ever new ways is given up after this many trials.
const MAX_FAILURES: usize = 7;
/// A test that has passed is run this often, to see how often it fails.
const FIRST_TRIALS_OF_FLAKE: usize = 5;
/// A test that fails twice in this many trials is compared with the base.
const MORE_TRIALS_OF_FLAKE: usize = 10;
const FAILURES_AFTER_EARLIER_TESTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Here,
    Base,
    /// A new checkout of the same commit as here, in which the test has never run.
    Fresh,
}

/// What runs before the test in a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    /// Only the tests that it is tied to.
    Alone,
    /// All that came before it in its part.
    Part,
    /// What the bisection has found.
    Culprits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Try(Side, Company),
    /// Search here for the earlier tests after which it fails.
    Bisect,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub label: Label,
    pub evidence: String,
    /// For a test that always fails, the company in which it does.
    pub fails_in: Option<Company>,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Step(Step),
    Conclusion(Conclusion),
}

/// What the tests that were tried for this test's cause have shown. One trial can confirm that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expectation {
    BrokenOnBase { has_noisy_numbers: bool },
    Flaky,
}

/// All that is known about one red test.
#[derive(Clone, Debug)]
pub struct Inquiry {
    /// How it failed in the run.
    pub original: Failure,
    /// The row stands for a file that did not import.
    pub is_import: bool,
    pub has_earlier_tests: bool,
    /// How this machine or checkout differs from the run's, if it does.
    pub difference: Option<String>,
    /// Its failure in the run has left files here, such as a cache, with which it may now pass.
    pub has_left_files: bool,
    /// A file of a cache, in any place, that a failure has left and a pass here has used.
    pub left_cache: Option<String>,
    pub expectation: Option<Expectation>,
    /// The results that the store has for the base.
    pub stored: Vec<Observation>,
    pub trials: Vec<(Side, Company, Observation)>,
    /// The names that the bisection has found. The list is empty if it gave no steady answer.
    pub culprits: Option<Vec<String>>,
}

fn try_in(side: Side, company: Company) -> Next {
    Next::Step(Step::Try(side, company))
}

fn conclude(label: Label, evidence: String) -> Next {
    Next::Conclusion(Conclusion {
        label,
        evidence,
        fails_in: None,
    })
}

impl Inquiry {
    pub fn next(&self) -> Next {
        for company in [Company::Alone, Company::Part] {
            match self.trials_of(Side::Here, company).obstacle() {
                Some(Observation::Absent(how)) => {
                    return conclude(Label::Unknown, format!("this checkout {how}"));
                }
                Some(Observation::Unusable(why)) => {
                    return conclude(Label::Unknown, format!("it cannot be tried here: {why}"));
                }
                _ => {}
            }
        }
        if let Some(next) = self.confirm_expectation() {
            return next;
        }
        if self.trials_of(Side::Here, Company::Alone).has_pass() {
            self.after_pass_alone()
        } else {
            self.after_failures_alone()
        }
    }

    pub fn tally(&self, side: Side) -> Tally {
        let own = self.trials.iter().filter(|trial| trial.0 == side);
        let stored = self.stored.iter().filter(|_| side == Side::Base);
        let all = Trials(own.map(|trial| &trial.2).chain(stored).collect());
        Tally {
            passed: all
                .0
                .iter()
                .filter(|&&trial| *trial == Observation::Passed)
                .count(),
            failed: all.failures().len(),
        }
    }

    pub fn may_be_flaky(&self) -> bool {
        self.expectation == Some(Expectation::Flaky) || self.tally(Side::Here).passed > 0
    }

    pub fn is_absent_on_base(&self) -> bool {
        let mut trials = self.trials.iter();
        trials.any(|trial| matches!(trial, (Side::Base, _, Observation::Absent(_))))
    }

    /// The failures on that side that have its most common cause.
    pub fn usual_failures(&self, side: Side, company: Company) -> Vec<&Failure> {
        most_common(&self.trials_of(side, company).failures())
    }

    fn trials_of(&self, side: Side, company: Company) -> Trials<'_> {
        let matching = self
            .trials
            .iter()
            .filter(|trial| (trial.0, trial.1) == (side, company));
        Trials(matching.map(|trial| &trial.2).collect())
    }

    fn failures_to_be_sure(&self) -> usize {
        if self.is_import {
            FAILURES_OF_BROKEN_IMPORT
        } else {
            FAILURES_OF_BROKEN_TEST
        }
    }

    /// Returns `None` if there is no expectation, or if the test needs a full inquiry after all.
    fn confirm_expectation(&self) -> Option<Next> {
        match self.expectation? {
            Expectation::BrokenOnBase { has_noisy_numbers } => {
                if self.stored.contains(&Observation::Passed) {
                    return None;
                }
                let trials = self.trials_of(Side::Base, Company::Alone);
                let Some(first) = self.stored.first().or(trials.0.first().copied()) else {
                    return Some(try_in(Side::Base, Company::Alone));
                };
                let failure = first.failure()?;
                let says_the_same = if has_noisy_numbers {
                    failure.words_without_numbers() == self.original.words_without_numbers()
                } else {
                    // The run's report has no log of a server that did not start.
                    failure.words == self.original.words || failure.outcome == Outcome::NotRun
                };
                let evidence = "it fails in the same way on the base, as others with this cause do";
                (failure.has_same_cause(&self.original) && says_the_same)
                    .then(|| conclude(Label::BrokenOnBase, evidence.to_owned()))
            }
            Expectation::Flaky if self.has_left_files || self.left_cache.is_some() => None,
            Expectation::Flaky => {
                let company = if self.has_earlier_tests {
                    Company::Part
                } else {
                    Company::Alone
                };
                let trials = self.trials_of(Side::Here, company);
                let Some(&first) = trials.0.first() else {
                    return Some(try_in(Side::Here, company));
                };
                let evidence =
                    "it passes here after the same tests, and others with this cause are flaky";
                (*first == Observation::Passed).then(|| conclude(Label::Flaky, evidence.to_owned()))
            }
        }
    }

    /// Whether a test that has never passed in this company has failed often enough.
    fn is_surely_failing(&self, company: Company) -> bool {
        let trials = self.trials_of(Side::Here, company);
        let mut failures = trials.failures();
        failures.push(&self.original);
        most_common(&failures).len() >= self.failures_to_be_sure() || trials.count() >= MAX_FAILURES
    }

    fn after_failures_alone(&self) -> Next {
        if !self.is_surely_failing(Company::Alone) {
            return try_in(Side::Here, Company::Alone);
        }
        let alone = self.trials_of(Side::Here, Company::Alone);
        let is_reproduced = alone
            .failures()
            .iter()
            .any(|failure| failure.resembles(&self.original));
        if is_reproduced || !self.has_earlier_tests {
            return self.compare_with_base(Company::Alone);
        }
        // The test may need what earlier ones leave behind, even to get as far as it did.
        let in_part = self.trials_of(Side::Here, Company::Part);
        let Some(first) = in_part.0.first() else {
            return try_in(Side::Here, Company::Part);
        };
        if first
            .failure()
            .is_some_and(|failure| !alone.failures_like(failure).is_empty())
        {
            self.compare_with_base(Company::Alone)
        } else if in_part.has_pass() {
            self.weigh_flake(Company::Part)
        } else if self.is_surely_failing(Company::Part) {
            self.compare_with_base(Company::Part)
        } else {
            try_in(Side::Here, Company::Part)
        }
    }

    fn after_pass_alone(&self) -> Next {
        let alone = self.trials_of(Side::Here, Company::Alone);
        if alone.count() < FIRST_TRIALS_OF_FLAKE {
            return try_in(Side::Here, Company::Alone);
        }
        let in_part = self.trials_of(Side::Here, Company::Part);
        if !self.has_earlier_tests || in_part.has_pass() {
            return self.weigh_flake(Company::Alone);
        }
        // A test that also fails alone needs more failures in a row to rule chance out.
        if in_part.count() < FAILURES_AFTER_EARLIER_TESTS + 2 * alone.failures().len() {
            return try_in(Side::Here, Company::Part);
        }
        match self.culprits.as_deref() {
            None => Next::Step(Step::Bisect),
            Some([]) => {
                let evidence = format!(
                    "it fails {} alone and always after the earlier tests of its part, \
                     but no search finds which of those are to blame",
                    alone.rate()
                );
                conclude(Label::Unknown, evidence)
            }
            Some(culprits) => self.blame_earlier_tests(culprits),
        }
    }

    fn blame_earlier_tests(&self, culprits: &[String]) -> Next {
        let on_base = self.trials_of(Side::Base, Company::Culprits);
        let of_base = match on_base.obstacle() {
            Some(Observation::Absent(how)) => format!("the base {how}"),
            Some(Observation::Unusable(why)) => format!("the base says nothing: {why}"),
            _ if on_base.has_pass() => {
                "on the base it does not, so the change has brought that".to_owned()
            }
            _ if on_base.count() < 2 => return try_in(Side::Base, Company::Culprits),
            _ => "on the base it fails after them too".to_owned(),
        };
        Next::Conclusion(Conclusion {
            label: Label::NeedsEarlierTests,
            evidence: format!(
                "it passes alone, and fails after {}; {of_base}",
                culprits.join(" and ")
            ),
            fails_in: Some(Company::Culprits),
        })
    }
}
