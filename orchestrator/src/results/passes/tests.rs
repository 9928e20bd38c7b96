//! Tests of the rules for reuse.

use super::reuse::{
    Conditions, Origins, PassesAndFailures, StagePasses, origins_known_to, reusable,
};
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::pipeline::Pipeline;
use crate::results::verdict::{Outcome, PartFault, Report, ReportedTest};
use crate::runners::test_id::TestId;

const DAY_1: &str = "2030-01-01T00:00:00Z";
const DAY_2: &str = "2030-01-02T00:00:00Z";
const DAY_3: &str = "2030-01-03T00:00:00Z";

const CONDITIONS: Conditions = Conditions {
    configuration: "same",
    degraded: false,
};

fn test_result(id: &str, part: &str, outcome: Outcome) -> ReportedTest {
    ReportedTest {
        part: Some(part.into()),
        ..ReportedTest::unstarted(TestId::guess(id), outcome, None)
    }
}

fn report_of(tests: Vec<ReportedTest>) -> Report {
    Report {
        tests,
        ..Report::default()
    }
}

fn pipeline(id: &str, started: &str) -> Pipeline {
    Pipeline {
        id: id.into(),
        started: started.into(),
        ..Pipeline::default()
    }
}

/// The record of a pipeline that ran the test `a`, which passed.
fn pass_of_a(id: &str, started: &str) -> StagePasses {
    let report = report_of(vec![test_result("a", "part0", Outcome::Passed)]);
    PassesAndFailures::of(&report).passes(&pipeline(id, started), CONDITIONS, &Origins::new())
}

/// The tests that can be reused from `passes` if the test `b` crashed at the given time.
fn reused_tests(passes: &StagePasses, crashed_at: &str, conditions: Conditions) -> Vec<String> {
    let other_run = report_of(vec![
        test_result("a", "", Outcome::NotRun),
        test_result("b", "", Outcome::Crashed),
    ]);
    let failures = PassesAndFailures::of(&other_run).failures(crashed_at.parse().unwrap());
    let origins = reusable(vec![passes.clone()], &failures, conditions);
    origins.into_keys().collect()
}

#[test]
fn only_a_trustworthy_pass_under_the_same_conditions_is_reused() {
    let mut report = report_of(vec![
        test_result("a", "part0", Outcome::Passed),
        test_result("b", "part0", Outcome::Flaky),
        test_result("c", "part0", Outcome::Skipped),
        test_result("d", "part1", Outcome::Passed),
    ]);
    report.faults.push(PartFault {
        fault: Fault::new(FaultCode::UncleanExit, Severity::Error, ""),
        part: Some("part1".into()),
    });
    let passes =
        PassesAndFailures::of(&report).passes(&pipeline("p1", DAY_2), CONDITIONS, &Origins::new());

    assert_eq!(reused_tests(&passes, DAY_1, CONDITIONS), ["a", "b"]);
    assert_eq!(reused_tests(&passes, DAY_3, CONDITIONS), ["a"]);
    let other_configuration = Conditions {
        configuration: "other",
        ..CONDITIONS
    };
    assert!(reused_tests(&passes, DAY_1, other_configuration).is_empty());
    let degraded = Conditions {
        degraded: true,
        ..CONDITIONS
    };
    assert!(reused_tests(&passes, DAY_1, degraded).is_empty());
}

#[test]
fn a_resumed_pipeline_stores_a_reused_pass_with_the_pipeline_that_ran_it() {
    let resumed = pipeline("resumed", DAY_2);
    let stored = vec![pass_of_a("earlier", DAY_1), pass_of_a("later", DAY_3)];
    let origins = origins_known_to(&resumed, stored, CONDITIONS);
    let report = report_of(vec![
        test_result("a", "part0", Outcome::Reused),
        test_result("b", "part0", Outcome::Passed),
        test_result("unknown", "part0", Outcome::Reused),
    ]);

    let passes = PassesAndFailures::of(&report).passes(&resumed, CONDITIONS, &origins);
    let expected = Origins::from([
        ("a".into(), "earlier".into()),
        ("b".into(), "resumed".into()),
    ]);
    assert_eq!(passes.passed, expected);
}
