//! Stores the passes of a run or a merge, under the keys that its machines wrote into the journals.

use std::collections::{BTreeMap, HashMap};

use super::location::ProjectStore;
use crate::error::Result;
use crate::host::hash::hash;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::record::{Record, ReuseKey};
use crate::results::journal::stints::stints;
use crate::results::passes::reuse::{self, PassesAndFailures, StageExtent, StagePasses};
use crate::results::verdict::{Report, sessions};

impl ProjectStore {
    /// `journals` are those that count towards the report. One part of several stores nothing,
    /// since another part may yet show that the stage's passes cannot be reused.
    pub fn add_passes_of_run(
        &self,
        plan: &Plan,
        journals: &[Journal],
        report: &Report,
    ) -> Result<()> {
        let Some(commit) = &report.commit else {
            return Ok(());
        };
        let extent = if plan.in_other_splits.is_empty() && plan.reused.is_empty() {
            StageExtent::WholeStage
        } else {
            StageExtent::SomeSplits
        };
        let journals: Vec<_> = journals.iter().collect();
        if report.dirty
            || !are_sessions_judged(plan, &journals, report)
            || !report.has_all_parts_of(plan)
            || !reuse::allows_reuse(&[report], &journals, extent)
        {
            return Ok(());
        }

        let run_ids: Vec<_> = report.parts.iter().map(|part| &part.run_id).collect();
        let run = format!("{}{}", reuse::RUN_PREFIX, hash(&run_ids));
        let starts = journals.iter().map(|journal| &journal.begin.started);
        let started = starts.min().cloned().unwrap_or_default();
        for (configuration, group) in group_passes(&journals, report) {
            let passed = group.tests.iter().map(|&id| (id.to_owned(), run.clone()));
            let passes = StagePasses {
                version: reuse::VERSION,
                pipeline: run.clone(),
                started: started.clone(),
                configuration: configuration.to_owned(),
                degraded: report.degraded,
                passed: passed.collect(),
            };
            let records = self.stage_records(commit, &group.key.split);
            records.add_passes(passes, group.key.earlier_failures)?;
        }
        Ok(())
    }
}

/// Whether no hook or check on a whole session can still turn the stage red. A merge without a
/// project cannot judge sessions, and says so in a fault. One split of several does not try to.
fn are_sessions_judged(plan: &Plan, journals: &[&Journal], report: &Report) -> bool {
    let mut faults = report.faults.iter();
    if faults.any(|listed| sessions::is_about_session(&listed.fault)) {
        return false;
    }
    plan.in_other_splits.is_empty()
        || sessions::recordings_by_suite(journals.iter().copied()).is_empty()
}

/// The tests that passed with one configuration.
struct PassGroup<'j> {
    /// Has only the failures that all machines of the group had seen.
    key: ReuseKey,
    tests: Vec<&'j str>,
}

fn group_passes<'j>(
    journals: &[&'j Journal],
    report: &'j Report,
) -> BTreeMap<&'j str, PassGroup<'j>> {
    let keys = keys_by_test(journals);
    let mut groups = BTreeMap::new();
    for id in PassesAndFailures::of(report).passed_ids() {
        let Some(&Some(key)) = keys.get(id) else {
            continue;
        };
        let group = groups
            .entry(key.configuration.as_str())
            .or_insert_with(|| PassGroup {
                key: key.clone(),
                tests: Vec::new(),
            });
        let seen_by_all = &mut group.key.earlier_failures;
        seen_by_all.retain(|name| key.earlier_failures.contains(name));
        group.tests.push(id);
    }
    groups
}

/// For each test, the key of the job in which it was last green, if that job has one.
fn keys_by_test<'j>(journals: &[&'j Journal]) -> HashMap<&'j str, Option<&'j ReuseKey>> {
    let mut keys = HashMap::new();
    for stint in journals.iter().flat_map(|journal| stints(journal)) {
        let key = stint.records().find_map(|record| match record {
            Record::ReuseKey(key) => Some(&**key),
            _ => None,
        });
        for attempt in stint.attempts().filter(|attempt| !attempt.ending.is_red()) {
            keys.insert(attempt.test.as_str(), key);
        }
    }
    keys
}
