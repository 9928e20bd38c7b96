//! Checks whether the recorded durations still match how long the tests take.

use super::accepted::AcceptedJournals;
use super::format::Drift;
use super::slow_machines::{SlowMachines, comparable_duration_s};
use crate::plan::format::{Plan, rounded};
use crate::results::journal::stints::{Stint, stints};
use crate::runners::ending::Ending;

// A test is far off if the longer of its two times, real and recorded, exceeds the shorter by both
// this factor and this many seconds.
const FAR_OFF_RATIO: f64 = 2.0;
const FAR_OFF_SECONDS: f64 = 0.5;

// Drift is reported if the errors add up to more than both this share of the real time and this
// many seconds.
const REPORTED_SHARE: f64 = 0.25;
const REPORTED_SECONDS: f64 = 5.0;

/// Sums up the tests that were far off their recorded time, if their errors are worth reporting.
pub fn measure(plan: &Plan, accepted: &AcceptedJournals, slow: &SlowMachines) -> Option<Drift> {
    let mut drift = Drift::default();
    let mut error_s = 0.0;
    let mut total_s = 0.0;
    let all_stints = accepted.iter().flat_map(stints);
    let usual_stints = all_stints.filter(|stint| !slow.contain(stint));
    for attempt in usual_stints.flat_map(Stint::attempts) {
        let Some(planned) = plan.tests.get(&attempt.test) else {
            continue;
        };
        total_s += attempt.duration_s;
        if attempt.ending != Ending::Passed || planned.guessed {
            continue;
        }
        let recorded_s = planned.estimate_s;
        let real_s = comparable_duration_s(attempt, recorded_s);
        let shorter_s = real_s.min(recorded_s);
        let longer_s = real_s.max(recorded_s);
        if longer_s > shorter_s * FAR_OFF_RATIO && longer_s - shorter_s > FAR_OFF_SECONDS {
            drift.tests += 1;
            drift.recorded_s = rounded(drift.recorded_s + recorded_s);
            drift.real_s = rounded(drift.real_s + real_s);
            error_s += longer_s - shorter_s;
        }
    }
    let is_worth_reporting = error_s > REPORTED_SECONDS && error_s > total_s * REPORTED_SHARE;
    is_worth_reporting.then_some(drift)
}
