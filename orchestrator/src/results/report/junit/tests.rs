//! Tests of `junit.xml`.

use super::{LOG_BUDGET_BYTES, build_document, render};
use crate::results::journal::record::Stop;
use crate::results::report::samples::{
    eventful_report, long_logs, report_with_failures, short_logs,
};
use crate::results::verdict::samples::{finish, journal, plan, ran};
use crate::results::verdict::{Scope, judge};
use crate::runners::ending::Ending;

#[test]
fn the_junit_of_an_eventful_run() {
    let xml = render(&eventful_report(), &short_logs).unwrap();
    insta::assert_snapshot!(xml);
}

#[test]
fn junit_is_red_when_the_run_is_though_no_test_is() {
    let plan = plan(&[&["a"]]);
    for (stop, expected_errors) in [
        (None, 0),
        (Some(Stop::Signal(2)), 1),
        (Some(Stop::GlobalTimeout), 1),
    ] {
        let records = [ran("a", Ending::Passed), finish(stop)];
        let report = judge(&plan, &[journal(&plan, 0, &records)], Scope::Whole);
        let document = build_document(&report, &short_logs, LOG_BUDGET_BYTES);
        assert_eq!(document.errors, expected_errors);
    }
}

#[test]
fn the_junit_of_many_loud_failures_stays_bounded() {
    let budget_bytes = 1 << 20;
    let document = build_document(&report_with_failures(400), &long_logs, budget_bytes);
    let xml = document.to_string().unwrap();
    assert!(xml.len() < budget_bytes + budget_bytes / 4);
    // Each failure keeps the end of its own output and the end of its server's log.
    assert_eq!(xml.matches("last words").count(), 800);
}
