//! Finds the tests that a job's machine collects, and that the run's published plan lacks.

use std::collections::HashMap;

use crate::plan::format::Plan;
use crate::plan::planned::Amendment;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::run::prepare::prepared::PreparedPlan;

/// Counts are compared rather than ids, since a test's id may differ at each import.
fn surplus_tests<'p>(own: &'p Plan, published: &Plan) -> Vec<&'p String> {
    let mut unmatched: HashMap<String, usize> = HashMap::new();
    for id in published.accounted_ids() {
        *unmatched
            .entry(published.test_id(id).function().to_owned())
            .or_default() += 1;
    }
    let mut ids: Vec<_> = own.tests.keys().collect();
    // The tests that both plans name alike are matched first, so that they are never the surplus.
    ids.sort_by_key(|&id| !published.tests.contains_key(id));

    let mut surplus = Vec::new();
    for id in ids {
        match unmatched.get_mut(own.test_id(id).function()) {
            Some(count) if *count > 0 => *count -= 1,
            _ => surplus.push(id),
        }
    }
    surplus
}

/// The fault to report if this machine has tests that no job will run.
pub fn surplus_fault(own: &Plan, published: &Plan) -> Option<Fault> {
    let id = own.test_id(surplus_tests(own, published).first()?);
    let message = format!(
        "{} has tests here that the run's plan lacks: \
         give all jobs like machines and the same flags",
        id.function()
    );
    Some(Fault::error(FaultCode::PlanMismatch, message))
}

/// The amendment by which a pipeline learns of those tests, for which it then submits a job. Its
/// jobs differ in their number of GPUs, on which the tests of a file may depend.
pub fn surplus_amendment(own: &PreparedPlan, published: &Plan) -> Option<Amendment> {
    let mut ids = surplus_tests(&own.plan, published);
    if ids.is_empty() {
        return None;
    }
    ids.sort_by_key(|&id| own.plan.tests[id].position);
    let added = ids
        .iter()
        .map(|&id| (id.clone(), own.plan.tests[id].clone()));
    Some(Amendment {
        added: added.collect(),
        suites: own.plan.suites.clone(),
        unskipped: own.amendments.values().next()?.unskipped.clone(),
        ..Amendment::default()
    })
}
