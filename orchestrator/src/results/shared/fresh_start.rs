//! Begins a stage anew, when running its red tests again could never make it green.
//!
//! That is so if a file failed to import, since the plan then lacks its tests. It is also so if the
//! verdict is red with no red test, as under a coverage floor.

use std::collections::BTreeMap;

use super::keys::{self, LiveKey, stage_store};
use super::published::PublishedPlan;
use super::rules::status::JobId;
use crate::error::Result;
use crate::host::store::Store;

/// How often each stage has been begun anew, for those that have.
pub fn fresh_start_counts(run: &Store) -> Result<BTreeMap<String, u32>> {
    let mut counts = BTreeMap::new();
    for entry in run.list(keys::FRESH_STARTS)? {
        if let Some((stage, number)) = entry.name.split_once('/')
            && let Ok(number) = number.parse::<u32>()
        {
            let count = counts.entry(stage.to_owned()).or_insert(0);
            *count = number.max(*count);
        }
    }
    Ok(counts)
}

/// Makes the next job that is run again begin the stage anew.
pub fn ask_for_fresh_start(stage: &Store) -> Result<()> {
    stage.put(keys::NEEDS_FRESH_START, b"")
}

/// The objects of the stage that a job of this part joins. If the job is a rerun and the stage needs
/// a fresh start, it makes one. Jobs that do so at the same time make the same one.
pub fn store_to_join(run: &Store, stage: &str, part: usize) -> Result<Store> {
    let count = fresh_start_counts(run)?.remove(stage).unwrap_or(0);
    let current = stage_store(run, stage, count);
    let first_job = LiveKey::Head(JobId { part, number: 0 });
    let is_rerun = current.get(&first_job.to_key())?.is_some();
    if !is_rerun || !needs_fresh_start(&current)? {
        return Ok(current);
    }
    let count = count.saturating_add(1);
    run.put(&keys::fresh_start(stage, count), b"")?;
    Ok(stage_store(run, stage, count))
}

fn needs_fresh_start(stage: &Store) -> Result<bool> {
    if stage.get(keys::NEEDS_FRESH_START)?.is_some() {
        return Ok(true);
    }
    let published = PublishedPlan::read(stage)?;
    Ok(published.is_some_and(|published| published.plan.has_import_errors()))
}
