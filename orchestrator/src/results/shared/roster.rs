//! What holds for a whole shared run: its commit, its stages, and whether more jobs may join.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::keys;
use super::reader::in_parallel;
use super::rules::stages::StageEntry;
use crate::error::{Diagnostic, Result};
use crate::host::store::Store;
use crate::project::disk::git::Checkout;

/// The code that a job tests.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Code {
    /// `None` outside a repository.
    pub commit: Option<String>,
    /// A hash of the edits to tracked files, if there are any.
    pub edits: Option<String>,
}

impl Code {
    pub fn of(checkout: Option<&Checkout>) -> Self {
        Self {
            commit: checkout.map(|checkout| checkout.commit.clone()),
            edits: checkout.and_then(|checkout| checkout.edits_hash.clone()),
        }
    }

    /// The code of the run's first job, if a job has joined.
    pub fn read(run: &Store) -> Result<Option<Self>> {
        run.get_json(keys::CODE)
    }

    /// Makes this the run's code. Fails if an earlier job had other code.
    pub fn register(&self, run: &Store) -> Result<()> {
        let Some(first) = run.create_or_get_json(keys::CODE, self)? else {
            return Ok(());
        };
        let message = if first.commit == self.commit {
            "this job's uncommitted edits differ from those of the run's first job".to_owned()
        } else {
            format!(
                "this run id is for {}, but this job has {}",
                first.commit_name(),
                self.commit_name()
            )
        };
        let help = "check out the same code in all jobs, or use a new --run-id";
        Err(Diagnostic::new(message).help(help).into())
    }

    fn commit_name(&self) -> &str {
        self.commit.as_deref().unwrap_or("no known commit")
    }
}

pub fn register_stage(run: &Store, entry: &StageEntry) -> Result<()> {
    run.put_json(&keys::stage_name(&entry.name), entry)
}

/// Adds the stages that jobs have joined since `entries` was last updated.
pub fn update_entries(run: &Store, entries: &mut BTreeMap<String, StageEntry>) -> Result<()> {
    let mut listing = run.list(keys::STAGE_NAMES)?;
    listing.retain(|listed| !entries.contains_key(&listed.name));
    let new_entries = in_parallel(run, &listing, |listed| {
        run.get_json::<StageEntry>(&keys::stage_name(&listed.name))
    })?;
    for entry in new_entries.into_iter().flatten() {
        entries.insert(entry.name.clone(), entry);
    }
    Ok(())
}

/// Says that no further job of this attempt will join.
pub fn close_run(run: &Store, attempt: u32) -> Result<()> {
    run.put(&keys::run_closed(attempt), b"")
}

pub fn is_run_closed(run: &Store, attempt: u32) -> Result<bool> {
    Ok(run.get(&keys::run_closed(attempt))?.is_some())
}

/// Reserves the part for the CI system's job of this name.
///
/// A job of another name is no rerun, but for example the same part under another Python. It would
/// find nothing left to run, so it is refused, and the stage's verdict is made red.
pub fn take_seat(
    run: &Store,
    stage: &str,
    part: usize,
    attempt: u32,
    job_name: &str,
) -> Result<()> {
    let key = keys::seat(stage, part, attempt);
    if run.create_or_get(&key, job_name.as_bytes())?.is_none() {
        return Ok(());
    }
    let message = format!("two different jobs are part{part} of {stage} in this run");
    let help = "give each variant of a job matrix a --run-id or a stage of its own";
    run.put_json(&keys::conflict(stage), &format!("{message}: {help}"))?;
    Err(Diagnostic::new(message).help(help).into())
}

/// The message of a job that [`take_seat`] has refused.
pub fn read_conflict(run: &Store, stage: &str) -> Result<Option<String>> {
    run.get_json(&keys::conflict(stage))
}
