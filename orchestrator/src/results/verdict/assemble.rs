//! Builds a report from a plan and its journals.

use std::collections::{BTreeMap, HashMap};

use super::accepted::AcceptedJournals;
use super::attempts::{attempts_by_test, repeated_test_fault};
use super::format::{Outcome, Report, ReportedTest, SlowMachine, VERSION};
use super::savings;
use super::scope::Scope;
use super::slow_machines::SlowMachines;
use super::test_results::test_results;
use super::{benchmarks, drift, parts};
use crate::plan::format::Plan;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::{Journal, plan_with_amendments};

/// Gives every test in `scope` one outcome, and the run a verdict.
pub fn judge(plan: &Plan, journals: &[Journal], scope: Scope) -> Report {
    let plan = &*plan_with_amendments(plan, journals);
    let accepted = AcceptedJournals::choose(plan, journals, scope);
    let attempts = attempts_by_test(&accepted);
    let repeated_test = repeated_test_fault(plan, &attempts);
    let tests = test_results(plan, &accepted, scope, attempts);
    let mut report = report_without_faults(plan, &accepted, scope, tests);

    // Some faults are about the stage as a whole, which one part of several cannot show.
    let has_all_parts = report.has_all_parts_of(plan);
    let mut run_faults = Vec::new();
    if has_all_parts && let Some(fault) = missing_tests_fault(plan, &accepted) {
        run_faults.push(fault);
    }
    if let Some(fault) = repeated_test {
        run_faults.push(fault);
    }
    if all_tests_skipped(&report) {
        let must_fail = accepted
            .iter()
            .all(|journal| journal.begin.fail_if_all_skipped);
        let severity = if has_all_parts && must_fail {
            Severity::Error
        } else {
            Severity::Warning
        };
        let message = "every test skipped, so nothing was tested";
        run_faults.push(Fault::new(FaultCode::AllSkipped, severity, message));
    }
    run_faults.extend(benchmarks::warnings(&report.benchmarks));
    run_faults.extend(report.slow_machines.iter().map(SlowMachine::warning));

    report.faults = accepted.faults;
    report.add_faults(run_faults);
    report
}

/// Fills in everything but the faults, and the verdict that depends on them.
fn report_without_faults(
    plan: &Plan,
    accepted: &AcceptedJournals,
    scope: Scope,
    tests: Vec<ReportedTest>,
) -> Report {
    let headers = || accepted.iter().map(|journal| &journal.begin);
    let degraded_reason = headers().find_map(|begin| begin.degraded.clone());
    let is_profiled = headers().any(|begin| begin.settings.profiler.is_some());
    let is_dirty = accepted
        .iter()
        .any(|journal| journal.begin.dirty || journal.checkout_changed());
    // The times of a degraded or profiled run say nothing about a normal run on the real GPUs.
    let mut drift = None;
    let mut slow_machines = Vec::new();
    if degraded_reason.is_none() && !is_profiled {
        let journals: Vec<_> = accepted.iter().collect();
        let slow = SlowMachines::find(plan, &journals);
        // A store corrects its times by itself, so the user has nothing to refresh.
        if plan.durations.is_none() {
            drift = drift::measure(plan, accepted, &slow);
        }
        slow_machines = slow.into_list();
    }
    Report {
        version: VERSION,
        plan_id: plan.partition.id.clone(),
        selection_id: plan.selection_id.clone(),
        stage: plan.stage.clone(),
        commit: headers().find_map(|begin| begin.commit.clone()),
        dirty: is_dirty,
        stopped: accepted.stop(),
        partial: plan.partial || headers().any(|begin| begin.partial),
        degraded: degraded_reason.is_some(),
        degraded_reason,
        totals: count_outcomes(&tests),
        parts: parts::summaries(plan, accepted, scope, &tests),
        leaks: parts::leaks(accepted),
        profiles: parts::profiles(accepted),
        skipped_files: plan.skipped_files.clone(),
        affected: savings::summarise(plan, &tests, scope),
        drift,
        slow_machines,
        benchmarks: benchmarks::collect(accepted),
        properties: parts::suite_properties(accepted),
        tests,
        ..Report::default()
    }
}

fn count_outcomes(tests: &[ReportedTest]) -> BTreeMap<Outcome, usize> {
    let mut totals = BTreeMap::new();
    for test in tests {
        *totals.entry(test.outcome).or_default() += 1;
    }
    totals
}

/// Whether some tests skipped, and all the others were waived.
fn all_tests_skipped(report: &Report) -> bool {
    let mut outcomes = report.totals.keys();
    report.totals.contains_key(&Outcome::Skipped)
        && outcomes.all(|outcome| matches!(outcome, Outcome::Skipped | Outcome::Waived))
}

/// The fault to report if one part's machine collects tests that no part ran.
///
/// This happens when the part that was to run those tests did not find them on its own machine.
fn missing_tests_fault(plan: &Plan, accepted: &AcceptedJournals) -> Option<Fault> {
    // Few runs have counts to check, so the plan's tests are counted only when needed.
    let mut planned_counts = None;
    for journal in accepted.iter() {
        let collected_counts = journal.amendments().flat_map(|amendment| &amendment.counts);
        for (function, &collected) in collected_counts {
            let counts = planned_counts.get_or_insert_with(|| count_tests_by_function(plan));
            let planned = counts.get(function).copied().unwrap_or(0);
            if planned < collected {
                let part = &journal.begin.part;
                let message = format!(
                    "{function} has {collected} tests on the machine of {part}, \
                     but the parts ran {planned}: run all parts on like machines"
                );
                return Some(Fault::error(FaultCode::PlanMismatch, message));
            }
        }
    }
    None
}

/// How many tests of each function the plan knows, including waived, reused and other splits' ones.
fn count_tests_by_function(plan: &Plan) -> HashMap<String, usize> {
    let settled_ids = plan.waived_or_reused().map(|test| &test.id);
    let mut counts = HashMap::new();
    for id in plan
        .tests
        .keys()
        .chain(&plan.in_other_splits)
        .chain(settled_ids)
    {
        let function = plan.test_id(id).function().to_owned();
        *counts.entry(function).or_default() += 1;
    }
    counts
}
