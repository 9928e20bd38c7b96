//! Property tests: what holds for a report, whatever the journals contain.

use proptest::prelude::*;

use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::record::Record;
use crate::results::verdict::samples::*;
use crate::results::verdict::{Report, Scope, judge};
use crate::runners::ending::Ending::{self, *};

const IDS: [&str; 3] = ["a", "b", "c"];
const ENDINGS: [Ending; 8] = [
    Passed, Skipped, Xfailed, Xpassed, Failed, TimedOut, Crashed, NotRun,
];

/// The records of one event: an attempt, a start without an end, or a fault.
fn any_event() -> impl Strategy<Value = Vec<Record>> {
    let id = || prop::sample::select(&IDS[..]);
    let ending = prop::sample::select(&ENDINGS[..]);
    let severity = prop::sample::select(&[Severity::Warning, Severity::Machine][..]);
    prop_oneof![
        6 => id().prop_map(|id| ran(id, Passed)),
        3 => (id(), ending).prop_map(|(id, ending)| ran(id, ending)),
        1 => id().prop_map(start),
        1 => severity.prop_map(fault),
    ]
}

/// The events of one part, which usually finishes.
fn any_part() -> impl Strategy<Value = Vec<Vec<Record>>> {
    let events = prop::collection::vec(any_event(), 0..4);
    let is_finished = prop::bool::weighted(0.9);
    (events, is_finished).prop_map(|(mut events, is_finished)| {
        if is_finished {
            events.push(finish(None));
        }
        events
    })
}

fn has_green_attempt(journals: &[Journal], id: &str) -> bool {
    let mut attempts = journals.iter().flat_map(Journal::attempts);
    attempts.any(|attempt| attempt.test == id && !attempt.ending.is_red())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_test_has_one_result_and_is_green_only_with_a_green_attempt(
        first_part in any_part(),
        second_part in any_part(),
    ) {
        let plan = plan(&[&IDS[..2], &IDS[2..]]);
        let journals = [journal(&plan, 0, &first_part), journal(&plan, 1, &second_part)];
        let report = judge(&plan, &journals, Scope::Merged);

        prop_assert!(report.tests.iter().map(|test| test.id.as_str()).eq(IDS));
        for test in &report.tests {
            if test.outcome.is_red() {
                prop_assert_ne!(report.exit_code(), 0);
            } else {
                prop_assert!(has_green_attempt(&journals, &test.id));
            }
        }
        if !journals.iter().all(Journal::is_finished) {
            prop_assert_ne!(report.exit_code(), 0);
        }
        let read_back: Report = serde_json::from_str(&serde_json::to_string(&report)?)?;
        prop_assert_eq!(read_back, report);
    }
}
