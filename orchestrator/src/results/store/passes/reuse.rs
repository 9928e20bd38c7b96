//! Writes passes to the store, and finds those that no failure has cancelled.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::failures::{FailedTests, RunFailures};
use super::names::{NONE, OPEN, family_prefix, latest_failures};
use crate::error::Result;
use crate::host::store::{Entry, Store};
use crate::results::passes::reuse::{Failure, StagePasses, VERSION};
use crate::results::store::layout::{PASSED, holds_passes};
use crate::results::store::location::ProjectStore;

/// A reader takes only this many of a split's newest records. A pipeline stores the passes that it
/// reused along with its own, so older records add little.
const MAX_PASS_RECORDS: usize = 8;
/// A record is dropped, without more requests, once this many runs have failed since.
const MAX_LATER_FAILURES: usize = 64;

/// The content of a `passed` object. Add fields with defaults, and change none.
#[derive(Serialize, Deserialize)]
struct PassRecord {
    #[serde(flatten)]
    passes: StagePasses,
    /// The objects with failures that existed before the tests started.
    earlier_failures: BTreeSet<String>,
}

/// Which passes to read.
pub struct PassQuery<'q> {
    /// Only the passes with this hash of their configuration, if it is given.
    pub configuration: Option<&'q str>,
    /// Only the passes of this pipeline, if it is given.
    pub pipeline: Option<&'q str>,
    /// Whether the failures of the split with this name concern the split that is read.
    pub is_same_stage: &'q dyn Fn(&str) -> bool,
}

/// The passes that can be reused.
#[derive(Default)]
pub struct StandingPasses {
    /// Oldest first.
    pub records: Vec<StagePasses>,
    /// Some pass was cancelled by a run that has not stored how it ended.
    pub has_unfinished_run: bool,
}

/// The passes and failures of one split at one commit.
pub struct StageRecords {
    split: String,
    own: Store,
    readable: Vec<Store>,
}

impl ProjectStore {
    pub fn stage_records(&self, commit: &str, split: &str) -> StageRecords {
        StageRecords::new(&self.own, &self.readable(), commit, split)
    }
}

/// An object with failures that count now.
struct ListedFailures<'s> {
    family: &'s Store,
    split: String,
    is_open: bool,
    /// Filled when the object is first needed.
    content: Option<FailedTests>,
}

/// What a family's prefixes hold.
#[derive(Default)]
struct Listing<'s> {
    failures: BTreeMap<String, ListedFailures<'s>>,
    /// The split's own passes, oldest first.
    passes: Vec<(&'s Store, Entry)>,
}

impl StageRecords {
    pub(super) fn new(own: &Store, readable: &[Store], commit: &str, split: &str) -> Self {
        let prefix = family_prefix(commit, split);
        Self {
            split: split.to_owned(),
            own: own.under(&prefix),
            readable: readable.iter().map(|store| store.under(&prefix)).collect(),
        }
    }

    /// Announces the tests that a run is about to start. They count as failed until
    /// [`Self::close_run`].
    pub fn open_run(&self, run: &str, tests: BTreeSet<String>) -> Result<()> {
        let announced = FailedTests {
            tests,
            ..FailedTests::default()
        };
        self.failures_of(run).open(&announced)
    }

    /// Stores the run's failures, in place of whatever it stored or announced before.
    pub fn close_run(&self, run: &str, failures: &[Failure]) -> Result<()> {
        self.failures_of(run).close(&FailedTests::of(failures))
    }

    fn failures_of<'r>(&'r self, run: &'r str) -> RunFailures<'r> {
        RunFailures {
            family: &self.own,
            split: &self.split,
            run,
        }
    }

    /// Names the failures so far. A run calls this before it reads passes or starts a test.
    pub fn failures_so_far(&self) -> Result<BTreeSet<String>> {
        Ok(self.list()?.failures.into_keys().collect())
    }

    /// Stores passes, in place of any that the same run stored before.
    ///
    /// The passes that failures of this split have cancelled meanwhile are left out, so that
    /// readers need not rely on those failures.
    pub fn add_passes(
        &self,
        passes: StagePasses,
        earlier_failures: BTreeSet<String>,
    ) -> Result<()> {
        let mut record = PassRecord {
            passes,
            earlier_failures,
        };
        let mut failures = self.list()?.failures;
        failures.retain(|_, listed| !listed.is_open && listed.split == self.split);
        cancel_passes(&mut record, &mut failures)?;

        let StagePasses {
            configuration,
            pipeline,
            ..
        } = &record.passes;
        let key = format!("{}/{configuration}.{pipeline}.{PASSED}", self.split);
        self.own.put_json(&key, &record)
    }

    /// The passes that were stored, without those that failures have cancelled.
    pub fn standing_passes(&self, query: &PassQuery) -> Result<StandingPasses> {
        let mut listing = self.list()?;
        let records = read_passes(&listing, query)?;
        let failures = &mut listing.failures;
        failures.retain(|_, listed| (query.is_same_stage)(&listed.split));
        let mut standing = StandingPasses::default();
        for mut record in records {
            standing.has_unfinished_run |= cancel_passes(&mut record, failures)?;
            standing.records.push(record.passes);
        }
        Ok(standing)
    }

    /// The passes that were stored, oldest first, whether or not they can still be reused.
    pub fn all_passes(&self, query: &PassQuery) -> Result<Vec<StagePasses>> {
        let records = read_passes(&self.list()?, query)?;
        Ok(records.into_iter().map(|record| record.passes).collect())
    }

    fn list(&self) -> Result<Listing<'_>> {
        let mut listing = Listing::default();
        for (index, family) in self.readable.iter().enumerate() {
            let entries = family.list("")?;
            for name in latest_failures(&entries) {
                if name.state == NONE {
                    continue;
                }
                let listed = ListedFailures {
                    family,
                    split: name.split.to_owned(),
                    is_open: name.state == OPEN,
                    content: None,
                };
                // The index keeps a pull request's object from hiding a trusted one of that name.
                listing
                    .failures
                    .insert(format!("{index}/{}", name.whole), listed);
            }
            for entry in entries {
                let split = entry.name.split_once('/').map(|(split, _)| split);
                if split == Some(&self.split) && holds_passes(&entry.name) {
                    listing.passes.push((family, entry));
                }
            }
        }
        let passes = &mut listing.passes;
        passes.sort_by_key(|(_, entry)| (entry.modified, entry.name.clone()));
        Ok(listing)
    }
}

/// Reads the newest records that match, and returns them oldest first. A record that is damaged or
/// gone is skipped, which only means that its tests run again.
fn read_passes(listing: &Listing, query: &PassQuery) -> Result<Vec<PassRecord>> {
    let matching = listing
        .passes
        .iter()
        .filter(|(_, entry)| query.matches(&entry.name));
    let mut records = Vec::new();
    for (family, entry) in matching.rev().take(MAX_PASS_RECORDS) {
        let bytes = family.get(&entry.name)?.unwrap_or_default();
        if let Ok(record) = serde_json::from_slice::<PassRecord>(&bytes)
            && record.passes.version <= VERSION
        {
            records.push(record);
        }
    }
    records.reverse();
    Ok(records)
}

impl PassQuery<'_> {
    fn matches(&self, name: &str) -> bool {
        let mut fields = name.rsplit(['.', '/']).skip(1);
        let pipeline = fields.next();
        let configuration = fields.next();
        (self.pipeline.is_none() || self.pipeline == pipeline)
            && (self.configuration.is_none() || self.configuration == configuration)
    }
}

/// Removes the passes of the tests that have failed since the record's run began. Returns whether
/// an unfinished run has cancelled any.
fn cancel_passes(
    record: &mut PassRecord,
    failures: &mut BTreeMap<String, ListedFailures>,
) -> Result<bool> {
    let passed = &mut record.passes.passed;
    let later_failures: Vec<_> = failures
        .iter_mut()
        .filter(|(name, _)| !record.earlier_failures.contains(*name))
        .collect();
    if later_failures.len() > MAX_LATER_FAILURES {
        passed.clear();
        return Ok(false);
    }
    let mut has_unfinished_run = false;
    for (name, listed) in later_failures {
        if listed.content.is_none() {
            let key = name.split_once('/').map_or(name.as_str(), |(_, key)| key);
            let bytes = listed.family.get(key)?.unwrap_or_default();
            listed.content = serde_json::from_slice(&bytes).ok();
        }
        let count_before = passed.len();
        match &listed.content {
            Some(failed) => passed.retain(|test, _| !failed.cancels(test)),
            // An object that is damaged or gone may have named any test.
            None => passed.clear(),
        }
        has_unfinished_run |= listed.is_open && passed.len() < count_before;
    }
    Ok(has_unfinished_run)
}
