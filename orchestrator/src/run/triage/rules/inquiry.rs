//! The inquiry into one red test: from the trials so far, either the next trial or the label.
//!
//! A wrong excuse lets a fault into the main branch, and wrong blame only costs a look. So one
//! pass on the base is enough for `new`, while `flaky` and `broken_on_base` take several trials.
//! The counts are chosen for tests that flake one time in ten.

use super::failure::{Failure, Observation, most_common, say_the_same};
use crate::host::text::counted;
use crate::results::causes::is_about_the_outside;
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
const TRIALS_TO_COMPARE_RATES: usize = 20;
/// This many failures here, against none on the base, have a chance of 2.4% if nothing has changed.
const FAILURES_OF_NEW_RACE: usize = 5;
/// This many trials miss a flake in 4% of cases.
const TRIALS_TO_SEE_A_FLAKE: usize = 30;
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
    pub expectation: Option<Expectation>,
    /// The results that the store has for the base.
    pub stored: Vec<Observation>,
    pub trials: Vec<(Side, Company, Observation)>,
    /// The names that the bisection has found. The list is empty if it gave no steady answer.
    pub culprits: Option<Vec<String>>,
}

/// The trials of one test on one side, in one company.
struct Trials<'i>(Vec<&'i Observation>);

impl<'i> Trials<'i> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn has_pass(&self) -> bool {
        self.0.contains(&&Observation::Passed)
    }

    fn failures(&self) -> Vec<&'i Failure> {
        self.0.iter().filter_map(|trial| trial.failure()).collect()
    }

    fn failures_like(&self, failure: &Failure) -> Vec<&'i Failure> {
        let mut failures = self.failures();
        failures.retain(|other| other.has_same_cause(failure));
        failures
    }

    /// The trial that shows that further ones are of no use.
    fn obstacle(&self) -> Option<&'i Observation> {
        let mut trials = self.0.iter().copied();
        trials.find(|trial| matches!(trial, Observation::Absent(_) | Observation::Unusable(_)))
    }

    fn rate(&self) -> String {
        format!(
            "{} of {}",
            self.failures().len(),
            counted(self.count(), "time")
        )
    }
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
            Expectation::Flaky if self.has_left_files => None,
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

    /// For a test that has passed here in this company.
    fn weigh_flake(&self, company: Company) -> Next {
        let here = self.trials_of(Side::Here, company);
        let failures = here.failures().len();
        let rate = here.rate();
        let enough_trials = match (failures, &self.difference) {
            (0, None) => FIRST_TRIALS_OF_FLAKE,
            (0, Some(_)) => TRIALS_TO_SEE_A_FLAKE,
            _ => MORE_TRIALS_OF_FLAKE,
        };
        if here.count() < enough_trials && failures < 2 {
            return try_in(Side::Here, company);
        }
        // On another machine, a failure that was never seen here may well happen every time.
        let is_reproduced = here
            .failures()
            .iter()
            .any(|failure| failure.resembles(&self.original));
        if let Some(difference) = &self.difference
            && !is_reproduced
        {
            let evidence = format!(
                "it never fails here as in the run, in {} trials; {difference}",
                here.count()
            );
            return conclude(Label::Unknown, evidence);
        }
        if failures == 0
            && let Some(next) = self.try_without_left_files(company)
        {
            return next;
        }
        if failures < 2 {
            let evidence =
                format!("it failed in the run, and with the same code it fails {rate} here");
            return conclude(Label::Flaky, evidence);
        }
        self.compare_rates(company)
    }

    /// For a test that has failed only in the run. Returns `None` if that was not for a cold start.
    fn try_without_left_files(&self, company: Company) -> Option<Next> {
        let fresh = self.trials_of(Side::Fresh, company);
        if !self.has_left_files || fresh.has_pass() {
            return None;
        }
        if let Some(Observation::Absent(why) | Observation::Unusable(why)) = fresh.obstacle() {
            let evidence = format!(
                "it passes with the files that its failure has left, and a new checkout says nothing: {why}"
            );
            return Some(conclude(Label::Unknown, evidence));
        }
        if fresh.count() < 2 {
            return Some(try_in(Side::Fresh, company));
        }
        let (label, of_base) = match self.trials_of(Side::Base, company).0.first() {
            None => return Some(try_in(Side::Base, company)),
            Some(Observation::Passed) => (Label::New, "passes in one of the base".to_owned()),
            Some(Observation::Absent(how)) => (Label::New, format!("the base {how}")),
            Some(Observation::Unusable(why)) => {
                (Label::Unknown, format!("the base says nothing: {why}"))
            }
            Some(Observation::Failed(_)) => (Label::Flaky, "so it does on the base".to_owned()),
        };
        Some(conclude(
            label,
            format!("it fails only the first time in a checkout, and {of_base}"),
        ))
    }

    /// For a test that fails often here, but not always. The change may have brought a race.
    fn compare_rates(&self, company: Company) -> Next {
        let here = self.trials_of(Side::Here, company);
        let base = self.trials_of(Side::Base, company);
        let rate = here.rate();
        let is_like_here =
            |failure: &&Failure| here.failures().iter().any(|own| own.resembles(failure));
        if base.failures().iter().any(is_like_here) {
            let evidence = format!("it fails {rate} here, and {} on the base", base.rate());
            return conclude(Label::Flaky, evidence);
        }
        if base.obstacle().is_none() && base.count() < TRIALS_TO_COMPARE_RATES {
            return try_in(Side::Base, company);
        }
        let is_frequent = here.failures().len() >= FAILURES_OF_NEW_RACE;
        if !is_frequent && here.count() < TRIALS_TO_COMPARE_RATES {
            return try_in(Side::Here, company);
        }
        let (label_if_frequent, of_base) = match base.obstacle() {
            Some(Observation::Absent(how)) => (Label::New, format!("the base {how}")),
            Some(Observation::Unusable(why)) => {
                (Label::Unknown, format!("the base says nothing: {why}"))
            }
            _ => (
                Label::New,
                format!("never in that way in {} trials on the base", base.count()),
            ),
        };
        let label = if is_frequent {
            label_if_frequent
        } else {
            Label::Flaky
        };
        conclude(label, format!("it fails {rate} here, and {of_base}"))
    }

    /// For a test that always fails here in this company.
    fn compare_with_base(&self, company: Company) -> Next {
        let Some((label, of_base)) = self.judge_base(company) else {
            return try_in(Side::Base, company);
        };
        // A test that both fails and passes on the base may have failed here by bad luck.
        let here = self.trials_of(Side::Here, company);
        let base = self.trials_of(Side::Base, company);
        if base.has_pass() && !base.failures().is_empty() && here.count() < MORE_TRIALS_OF_FLAKE {
            return try_in(Side::Here, company);
        }
        Next::Conclusion(Conclusion {
            label,
            evidence: format!("it fails {} here, and {of_base}", here.rate()),
            fails_in: Some(company),
        })
    }

    /// The label, and what the base has shown. Returns `None` if that takes another trial there.
    fn judge_base(&self, company: Company) -> Option<(Label, String)> {
        let usual = self.usual_failures(Side::Here, company);
        let failure = usual[0];
        let mut base = self.trials_of(Side::Base, company);
        // A stored pass is no proof if a server or a disk has failed since.
        let is_stored_pass_proof = !is_about_the_outside(&failure.reason);
        if is_stored_pass_proof && self.stored.contains(&Observation::Passed) {
            return Some((
                Label::New,
                "the store has a pass of it on the base".to_owned(),
            ));
        }
        match base.obstacle() {
            Some(Observation::Absent(how)) => return Some((Label::New, format!("the base {how}"))),
            Some(Observation::Unusable(why)) => {
                return Some((Label::Unknown, format!("the base says nothing: {why}")));
            }
            _ if base.has_pass() => return Some((Label::New, "passes on the base".to_owned())),
            _ => {}
        }
        base.0.extend(
            self.stored
                .iter()
                .filter(|stored| stored.failure().is_some()),
        );
        let alike = base.failures_like(failure);
        let enough = self.failures_to_be_sure();
        if alike.len() >= enough {
            return Some(self.judge_like_failures(&usual, &alike, &base));
        }
        let other = *most_common(&base.failures()).first()?;
        if other.outcome == Outcome::NotRun && failure.outcome != Outcome::NotRun {
            let evidence = format!(
                "the base says nothing, since it does not start there: {}",
                other.reason
            );
            return Some((Label::Unknown, evidence));
        }
        let is_surely_different = alike.is_empty() && base.count() >= enough - 1;
        (is_surely_different || base.count() >= MAX_FAILURES).then(|| {
            (
                Label::New,
                format!("in another way on the base: {}", other.reason),
            )
        })
    }

    /// For failures that have the same cause here and on the base.
    fn judge_like_failures(
        &self,
        here: &[&Failure],
        on_base: &[&Failure],
        base: &Trials,
    ) -> (Label, String) {
        if !say_the_same(here, on_base) {
            let evidence = format!("with another message on the base: {}", on_base[0].reason);
            return (Label::New, evidence);
        }
        let mut all_here = self.trials.iter().filter(|trial| trial.0 == Side::Here);
        let is_reproduced = all_here.any(|trial| {
            trial
                .2
                .failure()
                .is_some_and(|failure| failure.resembles(&self.original))
        });
        // This machine may lack something, such as a model, without which no commit gets that far.
        if !is_reproduced && let Some(difference) = &self.difference {
            let evidence = format!(
                "on the base too, but not as in the run: {}; {difference}",
                here[0].reason
            );
            return (Label::Unknown, evidence);
        }
        (
            Label::BrokenOnBase,
            format!("{} on the base, in the same way", base.rate()),
        )
    }
}
