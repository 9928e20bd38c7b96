//! Tests of the faults, the verdict and the list of tests that whole runs and merges get.

use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record, Stop};
use crate::results::verdict::format::Drift;
use crate::results::verdict::samples::*;
use crate::results::verdict::{Report, Scope, judge};
use crate::runners::ending::Ending::*;

/// The report's tests, as in `a=passed b=failed`.
fn outcomes(report: &Report) -> String {
    let outcomes: Vec<String> = report
        .tests
        .iter()
        .map(|test| format!("{}={}", test.id, test.outcome.name()))
        .collect();
    outcomes.join(" ")
}

fn fault_codes(report: &Report) -> Vec<String> {
    report
        .faults
        .iter()
        .map(|listed| listed.fault.code.to_string())
        .collect()
}

/// The journal of a finished part in which these tests passed.
fn green_journal(plan: &Plan, part: usize, ids: &[&str]) -> Journal {
    let passes = ids.iter().flat_map(|id| ran(id, Passed)).collect();
    journal(plan, part, &[passes, finish(None)])
}

/// Judges a plan whose only part has these records.
fn judge_records(plan: &Plan, records: &[Vec<Record>]) -> Report {
    judge(plan, &[journal(plan, 0, records)], Scope::Whole)
}

#[test]
fn a_test_without_an_end_says_why() {
    struct Case {
        last_records: Vec<Record>,
        running_reason: &'static str,
        waiting_reason: &'static str,
        exit_code: u8,
    }
    let cases = [
        Case {
            last_records: Vec::new(),
            running_reason: "ci-run died while it ran",
            waiting_reason: "the journal of part0 breaks off before it",
            exit_code: 1,
        },
        Case {
            last_records: finish(None),
            running_reason: "it started, but the journal holds no end",
            waiting_reason: "part0 ended without starting it",
            exit_code: 1,
        },
        Case {
            last_records: finish(Some(Stop::FailFast)),
            running_reason: "--fail-fast stopped the run while",
            waiting_reason: "--fail-fast stopped",
            exit_code: 1,
        },
        Case {
            last_records: finish(Some(Stop::GlobalTimeout)),
            running_reason: "global_timeout stopped",
            waiting_reason: "global_timeout stopped",
            exit_code: 1,
        },
        Case {
            last_records: finish(Some(Stop::MachineFault)),
            running_reason: "a machine fault",
            waiting_reason: "a machine fault",
            exit_code: 3,
        },
        Case {
            last_records: finish(Some(Stop::Signal(15))),
            running_reason: "signal 15",
            waiting_reason: "signal 15",
            exit_code: 143,
        },
    ];
    let plan = plan(&[&["a", "b"]]);
    for case in cases {
        let report = judge_records(&plan, &[start("a"), case.last_records]);
        assert_eq!(outcomes(&report), "a=not_run b=not_run");
        assert_eq!(report.exit_code(), case.exit_code);

        let running = &report.tests[0];
        assert_eq!(running.part.as_deref(), Some("part0"));
        assert_eq!(running.attempts, 1);
        let reason = running.reason.as_ref().unwrap();
        assert!(reason.starts_with(case.running_reason), "{reason}");

        let waiting = &report.tests[1];
        assert_eq!(waiting.part, None);
        assert_eq!(waiting.attempts, 0);
        let reason = waiting.reason.as_ref().unwrap();
        assert!(reason.starts_with(case.waiting_reason), "{reason}");
    }
}

#[test]
fn a_signal_outranks_a_failure_which_outranks_the_machine() {
    let plan = plan(&[&["a"]]);
    let cases = [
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
    ];
    for (records, exit_code) in cases {
        let report = judge_records(&plan, &records);
        assert_eq!(report.exit_code(), exit_code, "{records:?}");
    }
}

#[test]
fn a_run_without_a_plan_is_never_green() {
    let exit_code = |severity, stopped| {
        let fault = Fault::new(FaultCode::Setup, severity, "no");
        Report::without_plan("S", fault, stopped).exit_code()
    };
    assert_eq!(exit_code(Severity::Warning, None), 1);
    assert_eq!(exit_code(Severity::Error, None), 1);
    assert_eq!(exit_code(Severity::Machine, None), 3);
    assert_eq!(exit_code(Severity::Error, Some(Stop::Signal(1))), 129);
}

/// Merges two green parts after `change`, and checks the faults and the second part's test.
#[track_caller]
fn assert_merge(change: fn(&mut Vec<Journal>), expected_faults: &[&str], second_outcome: &str) {
    let plan = plan(&[&["a"], &["b"]]);
    let mut parts = vec![
        green_journal(&plan, 0, &["a"]),
        green_journal(&plan, 1, &["b"]),
    ];
    for part in &mut parts {
        part.begin.commit = Some("abc".into());
    }
    change(&mut parts);

    let report = judge(&plan, &parts, Scope::Merged);
    assert_eq!(fault_codes(&report), expected_faults);
    assert_eq!(outcomes(&report), format!("a=passed b={second_outcome}"));
    assert_eq!(report.exit_code(), u8::from(!expected_faults.is_empty()));
}

#[test]
fn parts_that_do_not_prove_the_plan_are_red_and_named() {
    assert_merge(|_| {}, &[], "passed");
    assert_merge(|parts| parts.truncate(1), &["missing-part"], "not_run");
    assert_merge(
        |parts| parts.push(parts[1].clone()),
        &["repeated-part"],
        "passed",
    );
    assert_merge(
        |parts| parts[1].begin.plan_id.push('x'),
        &["foreign-part", "missing-part"],
        "not_run",
    );
    assert_merge(
        |parts| parts[1].begin.selection_id.push('x'),
        &["foreign-part", "missing-part"],
        "not_run",
    );
    assert_merge(
        |parts| parts[1].begin.part.push('0'),
        &["foreign-part", "missing-part"],
        "not_run",
    );
    assert_merge(
        |parts| parts[1].begin.partial = true,
        &["partial-part"],
        "passed",
    );
    assert_merge(
        |parts| parts[1].lines.truncate(2),
        &["unfinished-part"],
        "passed",
    );
    assert_merge(
        |parts| parts[1].begin.commit = Some("def".into()),
        &["mixed-commits"],
        "passed",
    );
    assert_merge(
        |parts| parts[1].begin.commit = None,
        &["mixed-commits"],
        "passed",
    );
    assert_merge(
        |parts| parts[0].lines = [parts[1].lines.clone(), parts[0].lines.clone()].concat(),
        &["repeated-test"],
        "passed",
    );
}

#[test]
fn a_test_or_its_retry_may_move_within_one_run() {
    let plan = plan(&[&[], &["a", "b"]]);
    let mut parts = [
        green_journal(&plan, 0, &["a", "b"]),
        journal(&plan, 1, &[ran("b", Failed), finish(None)]),
    ];
    let report = judge(&plan, &parts, Scope::Whole);
    assert_eq!(outcomes(&report), "a=passed b=flaky");
    assert_eq!(report.exit_code(), 0);
    for test in &report.tests {
        assert_eq!(test.part.as_deref(), Some("part0"));
    }

    parts[0].begin.run_id = "another".into();
    let merged = judge(&plan, &parts, Scope::Merged);
    assert_eq!(fault_codes(&merged), ["repeated-test"]);
}

#[test]
fn each_scope_reports_its_own_tests() {
    let plan = Plan {
        unimportable: settled("u"),
        skipped: settled("s"),
        waived: settled("w"),
        reused: settled("r"),
        ..plan(&[&["a"], &["b"]])
    };
    let second_records = [ran("b", Passed), ran("new", NotRun), finish(None)];
    let parts = [
        green_journal(&plan, 0, &["a"]),
        journal(&plan, 1, &second_records),
    ];
    let outcomes_in = |scope| outcomes(&judge(&plan, &parts, scope));
    assert_eq!(outcomes_in(Scope::Part(0)), "a=passed u=failed s=skipped");
    assert_eq!(outcomes_in(Scope::Part(1)), "b=passed new=not_run");
    assert_eq!(
        outcomes_in(Scope::Whole),
        "a=passed b=passed u=failed s=skipped w=waived r=reused new=not_run"
    );
}

#[test]
fn only_a_whole_stage_can_be_red_for_skipping_everything() {
    let plan = Plan {
        waived: settled("w"),
        ..plan(&[&["a"], &["b"]])
    };
    let journals_with = |second_ending| {
        [
            journal(&plan, 0, &[ran("a", Skipped), finish(None)]),
            journal(&plan, 1, &[ran("b", second_ending), finish(None)]),
        ]
    };
    let strict = |mut parts: [Journal; 2]| {
        for part in &mut parts {
            part.begin.fail_if_all_skipped = true;
        }
        parts
    };

    let lenient_stage = judge(&plan, &journals_with(Skipped), Scope::Whole);
    assert_eq!(fault_codes(&lenient_stage), ["all-skipped"]);
    assert_eq!(lenient_stage.exit_code(), 0);

    let strict_stage = judge(&plan, &strict(journals_with(Skipped)), Scope::Merged);
    assert_eq!(fault_codes(&strict_stage), ["all-skipped"]);
    assert_eq!(strict_stage.exit_code(), 1);

    let strict_part = judge(&plan, &strict(journals_with(Skipped)), Scope::Part(0));
    assert_eq!(fault_codes(&strict_part), ["all-skipped"]);
    assert_eq!(strict_part.exit_code(), 0);

    let stage_with_a_pass = judge(&plan, &strict(journals_with(Passed)), Scope::Whole);
    assert!(stage_with_a_pass.faults.is_empty());
    assert_eq!(stage_with_a_pass.exit_code(), 0);
}

#[test]
fn drift_needs_a_real_record_that_is_far_off() {
    let drift_of = |plan: &Plan, duration_s, setup_s| {
        let slow = Attempt {
            duration_s,
            setup: [(String::new(), setup_s)].into(),
            ..attempt("a", Passed)
        };
        judge_records(plan, &[ended(slow), finish(None)]).drift
    };
    let mut plan = plan(&[&["a"]]);
    let expected = Drift {
        tests: 1,
        recorded_s: 1.0,
        real_s: 60.0,
    };
    assert_eq!(drift_of(&plan, 60.0, 0.0), Some(expected));
    assert_eq!(drift_of(&plan, 60.0, 59.0), None);
    assert_eq!(drift_of(&plan, 3.0, 0.0), None);

    plan.tests.get_mut("a").unwrap().guessed = true;
    assert_eq!(drift_of(&plan, 60.0, 0.0), None);
}
