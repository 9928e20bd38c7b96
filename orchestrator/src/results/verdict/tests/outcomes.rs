//! Tests of how one test's attempts and its waiver give its outcome.

use crate::plan::format::FailureWaiver;
use crate::results::verdict::samples::*;
use crate::results::verdict::{Outcome, Scope, judge};
use crate::runners::ending::Ending::{self, *};

const WAIVER_REASON: &str = "bug";

/// Each case has the endings of one test's attempts, and the outcome that they must give.
fn assert_outcomes(
    waiver: Option<FailureWaiver>,
    repeat: Option<u32>,
    cases: &[(&[Ending], Outcome)],
) {
    let mut plan = plan(&[&["a"]]);
    plan.tests.get_mut("a").unwrap().waiver = waiver.clone();
    for &(endings, expected) in cases {
        let attempts = endings
            .iter()
            .flat_map(|&ending| ran("a", ending))
            .collect();
        let mut part = journal(&plan, 0, &[attempts, finish(None)]);
        part.begin.settings.repeat = repeat;

        let report = judge(&plan, &[part], Scope::Whole);
        let test = &report.tests[0];
        assert_eq!(test.outcome, expected, "{endings:?} {waiver:?} {repeat:?}");
        let starts = endings.iter().filter(|&&ending| ending != NotRun).count();
        assert_eq!(test.attempts as usize, starts);
        assert_eq!(report.exit_code(), u8::from(test.outcome.is_red()));
        let has_waiver_reason = test.reason.as_deref() == Some(WAIVER_REASON);
        assert_eq!(
            has_waiver_reason,
            matches!(expected, Outcome::Xfailed | Outcome::Xpassed)
        );
    }
}

#[test]
fn only_a_pass_makes_up_for_a_failure() {
    let waiver = None;
    let repeat = None;
    assert_outcomes(
        waiver,
        repeat,
        &[
            (&[Passed], Outcome::Passed),
            (&[Failed, Crashed, Passed], Outcome::Flaky),
            (&[Failed, TimedOut], Outcome::TimedOut),
            (&[Crashed, Skipped], Outcome::Crashed),
            (&[Failed, Xfailed], Outcome::Failed),
            (&[Failed, NotRun], Outcome::Failed),
            (&[NotRun, Passed], Outcome::Passed),
            (&[Passed, Failed], Outcome::Failed),
        ],
    );
}

#[test]
fn an_xfail_waiver_covers_failures_but_not_crashes() {
    let waiver = Some(FailureWaiver::Xfail(Some(WAIVER_REASON.into())));
    let repeat = None;
    assert_outcomes(
        waiver,
        repeat,
        &[
            (&[Failed], Outcome::Xfailed),
            (&[Passed], Outcome::Xpassed),
            (&[Crashed], Outcome::Crashed),
            (&[Crashed, Failed], Outcome::Crashed),
            (&[Crashed, Passed], Outcome::Flaky),
        ],
    );
}

#[test]
fn an_unstable_waiver_covers_failures_but_not_timeouts() {
    let waiver = Some(FailureWaiver::Unstable(Some(WAIVER_REASON.into())));
    let repeat = None;
    assert_outcomes(
        waiver,
        repeat,
        &[
            (&[Failed], Outcome::Xfailed),
            (&[Passed], Outcome::Passed),
            (&[TimedOut], Outcome::TimedOut),
        ],
    );
}

#[test]
fn every_repetition_must_run_and_pass() {
    let waiver = None;
    let repeat = Some(2);
    assert_outcomes(
        waiver,
        repeat,
        &[
            (&[Passed, Passed], Outcome::Passed),
            (&[Failed, Passed], Outcome::Failed),
            (&[Failed], Outcome::Failed),
            (&[Passed], Outcome::NotRun),
            (&[Passed, NotRun], Outcome::NotRun),
        ],
    );
}

#[test]
fn a_waiver_applies_to_each_repetition() {
    let waiver = Some(FailureWaiver::Unstable(Some(WAIVER_REASON.into())));
    let repeat = Some(2);
    assert_outcomes(
        waiver,
        repeat,
        &[
            (&[Failed, Passed], Outcome::Xfailed),
            (&[Failed, Crashed], Outcome::Crashed),
            (&[Failed], Outcome::NotRun),
        ],
    );
}
