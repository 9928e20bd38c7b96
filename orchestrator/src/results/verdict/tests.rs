use proptest::prelude::*;

use super::samples::*;
use super::*;
use crate::plan::format::Leniency;
use crate::results::journal::fault::FaultCode;
use crate::results::journal::record::{Attempt, Record};
use crate::runners::ending::Ending::{self, *};

fn outcomes(report: &Report) -> String {
    let each = report
        .tests
        .iter()
        .map(|row| format!("{}={}", row.id, row.outcome.name()));
    each.collect::<Vec<_>>().join(" ")
}

fn codes(report: &Report) -> Vec<String> {
    report
        .faults
        .iter()
        .map(|listed| listed.fault.code.to_string())
        .collect()
}

/// A finished part in which these tests passed.
fn green(plan: &Plan, part: usize, ids: &[&str]) -> Journal {
    journal(
        plan,
        part,
        &[
            ids.iter().flat_map(|id| ran(id, Passed)).collect(),
            finish(None),
        ],
    )
}

#[test]
fn attempts_and_waivers_give_one_outcome() {
    let (xfail, unstable) = (
        Some(Leniency::Xfail(Some("bug".into()))),
        Some(Leniency::Unstable(Some("bug".into()))),
    );
    type Case<'a> = (&'a [Ending], &'a Option<Leniency>, Option<u32>, &'a str);
    let cases: &[Case] = &[
        (&[Passed], &None, None, "passed"),
        (&[Failed, Crashed, Passed], &None, None, "flaky"),
        (&[Failed, TimedOut], &None, None, "timed_out"),
        (&[Crashed, Skipped], &None, None, "crashed"),
        (&[Failed, Xfailed], &None, None, "failed"),
        (&[Failed, NotRun], &None, None, "failed"),
        (&[NotRun, Passed], &None, None, "passed"),
        (&[Passed, Failed], &None, None, "failed"),
        (&[Failed], &xfail, None, "xfailed"),
        (&[Passed], &xfail, None, "xpassed"),
        (&[Crashed], &xfail, None, "crashed"),
        (&[Crashed, Failed], &xfail, None, "crashed"),
        (&[Crashed, Passed], &xfail, None, "flaky"),
        (&[Failed], &unstable, None, "xfailed"),
        (&[Passed], &unstable, None, "passed"),
        (&[TimedOut], &unstable, None, "timed_out"),
        (&[Passed, Passed], &None, Some(2), "passed"),
        (&[Failed, Passed], &None, Some(2), "failed"),
        (&[Failed], &None, Some(2), "failed"),
        (&[Passed], &None, Some(2), "not_run"),
        (&[Passed, NotRun], &None, Some(2), "not_run"),
        (&[Failed, Passed], &unstable, Some(2), "xfailed"),
        (&[Failed, Crashed], &unstable, Some(2), "crashed"),
        (&[Failed], &unstable, Some(2), "not_run"),
    ];
    for &(endings, waiver, repeat, expected) in cases {
        let mut plan = plan(&[&["a"]]);
        plan.tests.get_mut("a").unwrap().waiver = waiver.clone();
        let mut part = journal(
            &plan,
            0,
            &[
                endings.iter().flat_map(|&how| ran("a", how)).collect(),
                finish(None),
            ],
        );
        part.begin.settings.repeat = repeat;
        let report = judge(&plan, &[part], Scope::Whole);
        let row = &report.tests[0];
        assert_eq!(
            row.outcome.name(),
            expected,
            "{endings:?} {waiver:?} {repeat:?}"
        );
        assert_eq!(
            row.attempts as usize,
            endings.iter().filter(|&&how| how != NotRun).count()
        );
        assert_eq!(report.exit_code(), u8::from(row.outcome.is_red()));
        assert_eq!(
            row.reason.as_deref() == Some("bug"),
            expected.starts_with('x')
        );
    }
}

#[test]
fn a_test_without_an_end_says_why() {
    let plan = plan(&[&["a", "b"]]);
    for (last, running, waiting, exit) in [
        (
            vec![],
            "ci-run died while it ran",
            "the journal of part0 breaks off before it",
            1,
        ),
        (
            finish(None),
            "it started, but the journal holds no end",
            "part0 ended without starting it",
            1,
        ),
        (
            finish(Some(Stop::FailFast)),
            "--fail-fast stopped the run while",
            "--fail-fast stopped",
            1,
        ),
        (
            finish(Some(Stop::GlobalTimeout)),
            "global_timeout stopped",
            "global_timeout stopped",
            1,
        ),
        (
            finish(Some(Stop::MachineFault)),
            "a machine fault",
            "a machine fault",
            3,
        ),
        (
            finish(Some(Stop::Signal(15))),
            "signal 15",
            "signal 15",
            143,
        ),
    ] {
        let report = judge(
            &plan,
            &[journal(&plan, 0, &[start("a"), last])],
            Scope::Whole,
        );
        let [a, b] = &report.tests[..] else {
            panic!("{report:?}")
        };
        assert_eq!(
            (outcomes(&report).as_str(), report.exit_code()),
            ("a=not_run b=not_run", exit)
        );
        assert_eq!(
            (a.part.as_deref(), a.attempts, b.part.as_deref(), b.attempts),
            (Some("part0"), 1, None, 0)
        );
        assert!(
            a.reason.as_ref().unwrap().starts_with(running)
                && b.reason.as_ref().unwrap().starts_with(waiting)
        );
    }
}

#[test]
fn a_signal_outranks_a_failure_which_outranks_the_machine() {
    let plan = plan(&[&["a"]]);
    for (records, expected) in [
        (
            vec![ran("a", Passed), fault(Severity::Warning), finish(None)],
            0,
        ),
        (
            vec![
                ran("a", Passed),
                fault(Severity::Error),
                fault(Severity::Machine),
                finish(None),
            ],
            1,
        ),
        (vec![ran("a", Passed), finish(Some(Stop::GlobalTimeout))], 1),
        (vec![ran("a", Passed)], 1),
        (vec![ran("a", Passed), fault(Severity::Machine)], 3),
        (
            vec![ran("a", NotRun), fault(Severity::Machine), finish(None)],
            3,
        ),
        (
            vec![
                ran("a", Crashed),
                fault(Severity::Machine),
                finish(Some(Stop::MachineFault)),
            ],
            1,
        ),
        (
            vec![
                ran("a", Failed),
                fault(Severity::Error),
                finish(Some(Stop::Signal(2))),
            ],
            130,
        ),
    ] {
        assert_eq!(
            judge(&plan, &[journal(&plan, 0, &records)], Scope::Whole).exit_code(),
            expected,
            "{records:?}"
        );
    }
    let early = |severity, stop| {
        Report::without_plan("S", Fault::new(FaultCode::Setup, severity, "no"), stop).exit_code()
    };
    assert_eq!(
        [Severity::Warning, Severity::Error, Severity::Machine]
            .map(|severity| early(severity, None)),
        [1, 1, 3]
    );
    assert_eq!(early(Severity::Error, Some(Stop::Signal(1))), 129);
}

#[test]
fn parts_that_do_not_prove_the_plan_are_red_and_named() {
    let plan = plan(&[&["a"], &["b"]]);
    type Change = fn(&mut Vec<Journal>);
    let cases: &[(Change, &[&str], &str)] = &[
        (|_| {}, &[], "passed"),
        (|parts| parts.truncate(1), &["missing-part"], "not_run"),
        (
            |parts| parts.push(parts[1].clone()),
            &["repeated-part"],
            "passed",
        ),
        (
            |parts| parts[1].begin.plan_id.push('x'),
            &["foreign-part", "missing-part"],
            "not_run",
        ),
        (
            |parts| parts[1].begin.selection_id.push('x'),
            &["foreign-part", "missing-part"],
            "not_run",
        ),
        (
            |parts| parts[1].begin.part.push('0'),
            &["foreign-part", "missing-part"],
            "not_run",
        ),
        (
            |parts| parts[1].begin.partial = true,
            &["partial-part"],
            "passed",
        ),
        (
            |parts| parts[1].lines.truncate(2),
            &["unfinished-part"],
            "passed",
        ),
        (
            |parts| parts[1].begin.commit = Some("def".into()),
            &["mixed-commits"],
            "passed",
        ),
        (
            |parts| parts[1].begin.commit = None,
            &["mixed-commits"],
            "passed",
        ),
        (
            |parts| parts[0].lines = [parts[1].lines.clone(), parts[0].lines.clone()].concat(),
            &["repeated-test"],
            "passed",
        ),
    ];
    for &(change, expected, b) in cases {
        let mut parts = vec![green(&plan, 0, &["a"]), green(&plan, 1, &["b"])];
        parts
            .iter_mut()
            .for_each(|part| part.begin.commit = Some("abc".into()));
        change(&mut parts);
        let report = judge(&plan, &parts, Scope::Merged);
        assert_eq!(codes(&report), expected);
        assert_eq!(outcomes(&report), format!("a=passed b={b}"));
        assert_eq!(report.exit_code(), u8::from(!expected.is_empty()));
    }
}

#[test]
fn a_test_or_its_retry_may_move_within_one_run() {
    let plan = plan(&[&[], &["a", "b"]]);
    let mut parts = [
        green(&plan, 0, &["a", "b"]),
        journal(&plan, 1, &[ran("b", Failed), finish(None)]),
    ];
    let report = judge(&plan, &parts, Scope::Whole);
    assert_eq!(
        (outcomes(&report).as_str(), report.exit_code()),
        ("a=passed b=flaky", 0)
    );
    assert!(
        report
            .tests
            .iter()
            .all(|row| row.part.as_deref() == Some("part0"))
    );
    parts[0].begin.run_id = "another".into();
    assert_eq!(
        codes(&judge(&plan, &parts, Scope::Merged)),
        ["repeated-test"]
    );
}

#[test]
fn each_scope_reports_its_own_rows() {
    let (unimportable, skipped, waived, reused) =
        (settled("u"), settled("s"), settled("w"), settled("r"));
    let plan = Plan {
        unimportable,
        skipped,
        waived,
        reused,
        ..plan(&[&["a"], &["b"]])
    };
    let parts = [
        green(&plan, 0, &["a"]),
        journal(
            &plan,
            1,
            &[ran("b", Passed), ran("new", NotRun), finish(None)],
        ),
    ];
    let seen = |scope| outcomes(&judge(&plan, &parts, scope));
    assert_eq!(seen(Scope::Part(0)), "a=passed u=failed s=skipped");
    assert_eq!(seen(Scope::Part(1)), "b=passed new=not_run");
    assert_eq!(
        seen(Scope::Whole),
        "a=passed b=passed u=failed s=skipped w=waived r=reused new=not_run"
    );
}

#[test]
fn only_a_whole_stage_can_be_red_for_skipping_everything() {
    let plan = Plan {
        waived: settled("w"),
        ..plan(&[&["a"], &["b"]])
    };
    let exit = |b, strict, scope| {
        let mut parts = [(0, "a", Skipped), (1, "b", b)]
            .map(|(k, id, how)| journal(&plan, k, &[ran(id, how), finish(None)]));
        parts
            .iter_mut()
            .for_each(|part| part.begin.fail_if_all_skipped = strict);
        let report = judge(&plan, &parts, scope);
        (codes(&report) == ["all-skipped"], report.exit_code())
    };
    assert_eq!(exit(Skipped, false, Scope::Whole), (true, 0));
    assert_eq!(exit(Skipped, true, Scope::Merged), (true, 1));
    assert_eq!(exit(Skipped, true, Scope::Part(0)), (true, 0));
    assert_eq!(exit(Passed, true, Scope::Whole), (false, 0));
}

#[test]
fn drift_needs_a_real_record_that_is_far_off() {
    let drifts = |duration_s, setup_s, guessed| {
        let mut plan = plan(&[&["a"]]);
        plan.tests.get_mut("a").unwrap().guessed = guessed;
        let slow = Attempt {
            duration_s,
            setup: [(String::new(), setup_s)].into(),
            ..attempt("a", Passed)
        };
        judge(
            &plan,
            &[journal(&plan, 0, &[ended(slow), finish(None)])],
            Scope::Whole,
        )
        .drift
    };
    assert_eq!(
        drifts(60.0, 0.0, false),
        Some(Drift {
            tests: 1,
            recorded_s: 1.0,
            real_s: 60.0
        })
    );
    assert_eq!(
        [
            drifts(60.0, 0.0, true),
            drifts(60.0, 59.0, false),
            drifts(3.0, 0.0, false)
        ],
        [None, None, None]
    );
}

const IDS: [&str; 3] = ["a", "b", "c"];

fn any_records() -> impl Strategy<Value = Vec<Record>> {
    let id = || prop::sample::select(&IDS[..]);
    let ending = prop::sample::select(
        &[
            Passed, Skipped, Xfailed, Xpassed, Failed, TimedOut, Crashed, NotRun,
        ][..],
    );
    prop_oneof![
        6 => id().prop_map(|id| ran(id, Passed)),
        3 => (id(), ending).prop_map(|(id, how)| ran(id, how)),
        1 => id().prop_map(start),
        1 => prop::sample::select(&[Severity::Warning, Severity::Machine][..]).prop_map(fault),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn whatever_the_journals_hold_each_test_has_one_row_and_green_needs_a_green_end(
        parts in prop::collection::vec((prop::collection::vec(any_records(), 0..4), prop::bool::weighted(0.9)), 2),
    ) {
        let plan = plan(&[&IDS[..2], &IDS[2..]]);
        let journals: Vec<_> = (parts.iter().enumerate())
            .map(|(k, (records, whole))| journal(&plan, k, &[records.concat(), if *whole { finish(None) } else { vec![] }]))
            .collect();
        let report = judge(&plan, &journals, Scope::Merged);
        prop_assert!(report.tests.iter().map(|row| row.id.as_str()).eq(IDS));
        for row in &report.tests {
            let proof = journals.iter().flat_map(|part| &part.lines).any(|line| {
                matches!(&line.record, Record::End(end) if end.test == row.id.as_str() && !end.ending.is_red())
            });
            prop_assert!(proof || row.outcome.is_red());
            prop_assert!(!row.outcome.is_red() || report.exit_code() != 0);
        }
        prop_assert!(parts.iter().all(|(_, whole)| *whole) || report.exit_code() != 0);
        prop_assert_eq!(&serde_json::from_str::<Report>(&serde_json::to_string(&report)?)?, &report);
    }
}
