//! Reports suites that have no test to run on this machine.
//!
//! pytest and nextest fail such a run, and so does ci-run, because a missing GPU library can make
//! every test skip itself.

use std::collections::{BTreeMap, HashSet};

use crate::plan::format::Plan;
use crate::plan::select::catalog::Collection;
use crate::project::config::Config;
use crate::results::journal::fault::{Fault, FaultCode, Severity};

const ALL_IGNORED: &str =
    "all that are selected are ignored. To allow that, set NEXTEST_NO_TESTS=pass";

pub fn empty_suite_faults(
    config: &Config,
    collections: &BTreeMap<String, Collection>,
    plan: &Plan,
) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (suite, collection) in collections {
        let prefix = &config.suites[suite].prefix;
        let reason = if let Some(reason) = why_all_files_skip(suite, prefix, collection, plan) {
            reason
        } else if selects_only_ignored_tests(prefix, collection, plan) {
            ALL_IGNORED.to_owned()
        } else {
            continue;
        };
        faults.push(Fault::new(
            FaultCode::NothingCollected,
            Severity::Error,
            format!("suite {suite} has no test here: {reason}"),
        ));
    }
    faults
}

/// Returns `None` unless the suite has no tests, and one of its files has skipped itself.
fn why_all_files_skip(
    suite: &str,
    prefix: &str,
    collection: &Collection,
    plan: &Plan,
) -> Option<String> {
    if !collection.collected.tests.is_empty() || plan.suites.contains_key(suite) {
        return None;
    }
    for file in &collection.uncollected {
        let name = file.name(suite, prefix);
        // The plan leaves out a skipped file that is waived, or that another split reports.
        if plan.skipped_files.iter().any(|skipped| skipped.id == name) {
            return Some(format!(
                "its files skip themselves at import, as {name} does: {}",
                file.reason
            ));
        }
    }
    None
}

/// Whether the plan has an ignored test of this suite, and the whole stage selects no other kind.
fn selects_only_ignored_tests(prefix: &str, collection: &Collection, plan: &Plan) -> bool {
    let collected = &collection.collected;
    let id_of = |index: usize| format!("{prefix}{}", collected.tests[index]);
    let is_planned = |&index: &usize| plan.tests.contains_key(&id_of(index));
    if !collected.ignored.iter().any(is_planned) {
        return false;
    }
    let ignored: HashSet<_> = collected.ignored.iter().copied().collect();
    let not_ignored: HashSet<_> = (0..collected.tests.len())
        .filter(|index| !ignored.contains(index))
        .map(id_of)
        .collect();
    !plan.accounted_ids().any(|id| not_ignored.contains(id))
}
