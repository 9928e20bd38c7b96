//! Drives inquiries into simulated tests to their labels.

use crate::results::triage::Label;
use crate::results::verdict::{Outcome, ReportedTest};
use crate::run::triage::rules::failure::{Failure, Observation};
use crate::run::triage::rules::inquiry::{Company, Inquiry, Next, Side, Step};
use crate::runners::test_id::TestId;

const FAULT: &str = "ValueError: wrong shape";

fn failure(reason: &str) -> Failure {
    let id = TestId::guess("a.py::t");
    Failure::of(&ReportedTest::unstarted(
        id,
        Outcome::Failed,
        Some(reason.into()),
    ))
}

fn fails(reason: &str) -> Observation {
    Observation::Failed(failure(reason))
}

fn inquiry() -> Inquiry {
    Inquiry {
        original: failure(FAULT),
        is_import: false,
        has_earlier_tests: true,
        difference: None,
        has_left_files: false,
        left_cache: None,
        expectation: None,
        stored: Vec::new(),
        trials: Vec::new(),
        culprits: None,
    }
}

/// Returns the label, and the number of trials that it took.
fn drive(
    mut inquiry: Inquiry,
    mut test: impl FnMut(Side, Company) -> Observation,
) -> (Label, usize) {
    loop {
        assert!(inquiry.trials.len() < 100, "the inquiry does not end");
        match inquiry.next() {
            Next::Conclusion(conclusion) => return (conclusion.label, inquiry.trials.len()),
            Next::Step(Step::Bisect) => inquiry.culprits = Some(vec!["a.py::polluter".into()]),
            Next::Step(Step::Try(side, company)) => {
                inquiry.trials.push((side, company, test(side, company)));
            }
        }
    }
}

/// The label of a test that always fails here, and does this on the base.
fn label_with_base(here: &str, on_base: &Observation) -> Label {
    let inquiry = Inquiry {
        original: failure(here),
        ..inquiry()
    };
    let test = |side, _| {
        if side == Side::Here {
            fails(here)
        } else {
            on_base.clone()
        }
    };
    drive(inquiry, test).0
}

#[test]
fn only_the_same_failure_on_the_base_excuses_a_test() {
    for (here, on_base, label) in [
        (FAULT, fails(FAULT), Label::BrokenOnBase),
        (FAULT, Observation::Passed, Label::New),
        (FAULT, fails("KeyError: 'x'"), Label::New),
        (FAULT, Observation::Absent("waives it".into()), Label::New),
        (
            FAULT,
            Observation::Unusable("no setup".into()),
            Label::Unknown,
        ),
        ("accuracy is 0.12", fails("accuracy is 0.71"), Label::New),
        (
            "cannot open /a/b/x.bin",
            fails("cannot open /tmp/c/x.bin"),
            Label::BrokenOnBase,
        ),
        (
            "<A at 0x7f0000aa>, line 3",
            fails("<A at 0x550000bb>, line 9"),
            Label::BrokenOnBase,
        ),
    ] {
        assert_eq!(
            label_with_base(here, &on_base),
            label,
            "{here} and {on_base:?}"
        );
    }
}

#[test]
fn a_number_that_varies_at_one_commit_is_noise() {
    let mut latency = 0;
    let test = |_, _| {
        latency += 1;
        fails(&format!("latency {latency} is above 0"))
    };
    let inquiry = Inquiry {
        original: failure("latency 9 is above 0"),
        ..inquiry()
    };
    assert_eq!(drive(inquiry, test).0, Label::BrokenOnBase);
}

#[test]
fn what_another_machine_does_not_reproduce_is_not_excused() {
    let elsewhere = Inquiry {
        difference: Some("another machine".into()),
        ..inquiry()
    };
    assert_eq!(
        drive(elsewhere.clone(), |_, _| Observation::Passed).0,
        Label::Unknown
    );
    assert_eq!(
        drive(elsewhere, |_, _| fails("no model here")).0,
        Label::Unknown
    );
    assert_eq!(drive(inquiry(), |_, _| Observation::Passed).0, Label::Flaky);
}

#[test]
fn a_test_that_cannot_run_alone_is_compared_within_its_part() {
    let test = |side, company| match (side, company) {
        (_, Company::Alone) => fails("no fixture data"),
        (Side::Here, _) => fails(FAULT),
        _ => Observation::Passed,
    };
    assert_eq!(drive(inquiry(), test).0, Label::New);
}

#[test]
fn stored_results_save_trials_on_the_base() {
    let with_stored = |reason: &str, stored: Vec<Observation>| {
        let inquiry = Inquiry {
            original: failure(reason),
            stored,
            ..inquiry()
        };
        drive(inquiry, |_, _| fails(reason))
    };
    assert_eq!(with_stored(FAULT, vec![]), (Label::BrokenOnBase, 7));
    assert_eq!(
        with_stored(FAULT, vec![fails(FAULT); 3]),
        (Label::BrokenOnBase, 4)
    );
    assert_eq!(
        with_stored(FAULT, vec![Observation::Passed]),
        (Label::New, 3)
    );
    // The service may have gone down since the base passed.
    let outage = with_stored("ConnectionError: hub is down", vec![Observation::Passed]);
    assert_eq!(outage.0, Label::BrokenOnBase);
}

/// The labels of 2,000 tests that also flake one time in ten, with the very failure of their fault.
fn labels_among_flakes(fails_by_fault: impl Fn(Side, Company, f64) -> bool) -> Vec<Label> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut test = |side, company| {
        let is_red = fails_by_fault(side, company, random.f64()) || random.f64() < 0.1;
        if is_red {
            fails(FAULT)
        } else {
            Observation::Passed
        }
    };
    (0..2000).map(|_| drive(inquiry(), &mut test).0).collect()
}

#[track_caller]
fn assert_share(labels: &[Label], label: Label, at_least: f64) {
    let share = labels.iter().filter(|&&other| other == label).count() as f64 / labels.len() as f64;
    assert!(share >= at_least, "{share}");
}

#[test]
fn flakes_rarely_mislead() {
    assert_share(
        &labels_among_flakes(|side, _, _| side == Side::Here),
        Label::New,
        0.999,
    );
    assert_share(
        &labels_among_flakes(|_, _, _| true),
        Label::BrokenOnBase,
        1.0,
    );
    assert_share(&labels_among_flakes(|_, _, _| false), Label::Flaky, 0.98);
    let polluted = labels_among_flakes(|_, company, _| company != Company::Alone);
    assert_share(&polluted, Label::NeedsEarlierTests, 0.99);
}

#[test]
fn a_race_that_the_change_brings_is_new() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut test = |side, _| {
        let is_red = side == Side::Here && random.bool();
        if is_red {
            fails(FAULT)
        } else {
            Observation::Passed
        }
    };
    let labels: Vec<_> = (0..1000).map(|_| drive(inquiry(), &mut test).0).collect();
    assert_share(&labels, Label::New, 0.9);
}
