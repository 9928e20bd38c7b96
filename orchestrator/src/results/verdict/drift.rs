//! Whether the recorded durations still describe the tests.

use super::Drift;
use super::evidence::Evidence;
use crate::plan::format::{Plan, rounded};
use crate::results::journal::record::Record;
use crate::runners::ending::Ending;

/// A test is far off when one time is this many times the other, and they differ by so many seconds.
const FAR_RATIO: f64 = 2.0;
const FAR_SECONDS: f64 = 0.5;
/// The errors matter when they add up to this share of the real time, and to so many seconds.
const MATTERS_SHARE: f64 = 0.25;
const MATTERS_SECONDS: f64 = 5.0;

pub fn measure(plan: &Plan, evidence: &Evidence) -> Option<Drift> {
    let (mut drift, mut error, mut total) = (Drift::default(), 0.0, 0.0);
    for line in evidence.parts().flat_map(|part| &part.journal.lines) {
        let Record::End(attempt) = &line.record else {
            continue;
        };
        let Some(planned) = plan.tests.get(&attempt.test) else {
            continue;
        };
        // Records leave shared set-up out, but those taken over from other tools hold it.
        let own = (attempt.duration_s - attempt.setup.values().sum::<f64>()).max(0.0);
        let real = planned.estimate_s.max(own).min(attempt.duration_s);
        let (low, high) = (real.min(planned.estimate_s), real.max(planned.estimate_s));
        total += attempt.duration_s;
        if attempt.ending == Ending::Passed
            && !planned.guessed
            && high > low * FAR_RATIO
            && high - low > FAR_SECONDS
        {
            drift.tests += 1;
            drift.recorded_s = rounded(drift.recorded_s + planned.estimate_s);
            drift.real_s = rounded(drift.real_s + real);
            error += high - low;
        }
    }
    (error > MATTERS_SECONDS && error > total * MATTERS_SHARE).then_some(drift)
}
