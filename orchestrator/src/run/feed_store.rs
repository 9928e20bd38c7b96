//! Adds the results of a run or a merge to the store, if there is one.

use crate::error::Result;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::results::journal::Journal;
use crate::results::store::{ProjectStore, store_fault};
use crate::results::verdict::Report;

use super::failures;

/// A run has stored its failures already. If the store fails, the report gets a machine fault.
pub fn with_run(project: &Project, plan: &Plan, journals: &[Journal], report: &mut Report) {
    let stored = with_store(Some(project), |store| {
        add_results(store, plan, journals, report)
    });
    report.add_faults(stored.err().as_ref().map(store_fault));
}

/// Like [`with_run`], but stores the failures too, since a merge can find faults that no part saw.
pub fn with_merge(
    project: Option<&Project>,
    plan: &Plan,
    journals: &[Journal],
    report: &mut Report,
) {
    let stored = with_store(project, |store| {
        if let Some(commit) = &report.commit {
            let records = store.stage_records(commit, &report.stage);
            records.close_run(
                &failures::name_of_merge(report),
                &failures::in_report(report),
            )?;
        }
        add_results(store, plan, journals, report)
    });
    report.add_faults(stored.err().as_ref().map(store_fault));
}

fn with_store(
    project: Option<&Project>,
    feed: impl FnOnce(&ProjectStore) -> Result<()>,
) -> Result<()> {
    match ProjectStore::open(project)? {
        Some(store) => feed(&store),
        None => Ok(()),
    }
}

fn add_results(
    store: &ProjectStore,
    plan: &Plan,
    journals: &[Journal],
    report: &Report,
) -> Result<()> {
    store.add_passes_of_run(plan, journals, report)?;
    store.add_stage(plan, journals, report)
}
