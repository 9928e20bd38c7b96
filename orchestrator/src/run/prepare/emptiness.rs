//! pytest and nextest fail a run that has no test, which is what a missing GPU library can look like.

use std::collections::{BTreeMap, HashSet};

use crate::plan::format::Plan;
use crate::plan::select::catalog::Collection;
use crate::project::config::Config;
use crate::results::journal::fault::{Fault, Severity};
use crate::run::FaultCode;

pub fn empty_suites(
    config: &Config,
    collections: &BTreeMap<String, Collection>,
    plan: &Plan,
) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (suite, collection) in collections {
        let prefix = &config.suites[suite].prefix;
        if let Some(why) = all_files_skip(suite, prefix, collection, plan)
            .or_else(|| all_ignored(prefix, collection, plan))
        {
            faults.push(Fault::new(
                FaultCode::NothingCollected,
                Severity::Error,
                format!("suite {suite} has no test here: {why}"),
            ));
        }
    }
    faults
}

fn all_files_skip(
    suite: &str,
    prefix: &str,
    collection: &Collection,
    plan: &Plan,
) -> Option<String> {
    if !collection.collected.tests.is_empty() || plan.suites.contains_key(suite) {
        return None;
    }
    // The plan leaves out a file that is waived, or that another split reports.
    let is_reported = |name: &String| plan.skipped_files.iter().any(|file| file.id == *name);
    let mut skipped = collection
        .unusable
        .iter()
        .map(|one| (one.name(suite, prefix), &one.reason));
    let (name, reason) = skipped.find(|(name, _)| is_reported(name))?;
    Some(format!(
        "its files skip themselves at import, as {name} does: {reason}"
    ))
}

fn all_ignored(prefix: &str, collection: &Collection, plan: &Plan) -> Option<String> {
    let collected = &collection.collected;
    let id = |index: usize| format!("{prefix}{}", collected.tests[index]);
    if !collected
        .ignored
        .iter()
        .any(|&index| plan.tests.contains_key(&id(index)))
    {
        return None;
    }
    let ignored: HashSet<_> = collected.ignored.iter().copied().collect();
    let others: HashSet<_> = (0..collected.tests.len())
        .filter(|index| !ignored.contains(index))
        .map(id)
        .collect();
    let settled = plan.waived.iter().chain(&plan.reused).map(|one| &one.id);
    let has_other = plan
        .tests
        .keys()
        .chain(&plan.elsewhere)
        .chain(settled)
        .any(|test| others.contains(test));
    (!has_other).then(|| {
        "all that are selected are ignored. To allow that, set NEXTEST_NO_TESTS=pass".to_owned()
    })
}
