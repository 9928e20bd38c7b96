//! Labels a test that always fails here, by what it does on the base.

use super::trials::Trials;
use super::{Company, Conclusion, Inquiry, MAX_FAILURES, MORE_TRIALS_OF_FLAKE, Next, Side, try_in};
use crate::results::causes::is_about_the_outside;
use crate::results::triage::Label;
use crate::results::verdict::Outcome;
use crate::run::triage::rules::failure::{Failure, Observation, most_common, say_the_same};

impl Inquiry {
    /// For a test that always fails here in this company.
    pub(super) fn compare_with_base(&self, company: Company) -> Next {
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
