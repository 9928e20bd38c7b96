//! Labels a test that has passed here: a flake, a new race, or a fault of a cold start.

use super::{
    Company, FIRST_TRIALS_OF_FLAKE, Inquiry, MORE_TRIALS_OF_FLAKE, Next, Side, conclude, try_in,
};
use crate::results::triage::Label;
use crate::run::triage::rules::failure::{Failure, Observation};

const TRIALS_TO_COMPARE_RATES: usize = 20;
/// This many failures here, against none on the base, have a chance of 2.4% if nothing has changed.
const FAILURES_OF_NEW_RACE: usize = 5;
/// This many trials miss a flake in 4% of cases.
const TRIALS_TO_SEE_A_FLAKE: usize = 30;

impl Inquiry {
    /// For a test that has passed here in this company.
    pub(super) fn weigh_flake(&self, company: Company) -> Next {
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
        if let Some(file) = &self.left_cache
            && !self.has_failed_after_pass()
        {
            let evidence = format!(
                "it passes here only since a failure has left {file}, and may always fail without that cache"
            );
            return conclude(Label::Unknown, evidence);
        }
        if failures < 2 {
            let evidence =
                format!("it failed in the run, and with the same code it fails {rate} here");
            return conclude(Label::Flaky, evidence);
        }
        self.compare_rates(company)
    }

    fn has_failed_after_pass(&self) -> bool {
        let here = self.trials.iter().filter(|trial| trial.0 == Side::Here);
        here.map(|trial| &trial.2)
            .skip_while(|&seen| *seen != Observation::Passed)
            .any(|seen| seen.failure().is_some())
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
}
