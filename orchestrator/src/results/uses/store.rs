//! Keeps the records of a stage, in the store or else in the project's state folder.
//!
//! ```text
//! uses/STAGE/TIME-SETTINGS-TOKEN.passed    a record
//! uses/STAGE/TIME-TOKEN.failed             the tests that were red or flaky in a run
//! ```
//!
//! A record has the time at which its run began, and failures the time at which theirs ended. So a
//! failure cancels the passes of every run that was under way.

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::host::debug_log::OrLog;
use crate::host::hash::hash;
use crate::host::random;
use crate::host::store::{Store, open_folder};
use crate::plan::affected::carry::carry;
use crate::plan::affected::checkout::Checkout;
use crate::plan::affected::decision::{Choice, Mode};
use crate::plan::affected::record::{Conditions, Failures, Record, RecordBuilder, VERSION};
use crate::plan::affected::selector::{Selection, Selector};
use crate::project::Project;
use crate::results::passes::reuse::PassesAndFailures;
use crate::results::store::{ProjectStore, USES};
use crate::results::verdict::{Outcome, Report};

/// A decision reads at most this many objects, and the state folder keeps no more.
const MAX_OBJECTS: usize = 200;
const RECORD_SUFFIX: &str = ".passed";
const FAILURES_SUFFIX: &str = ".failed";

/// The records of all splits of one stage.
pub struct StageRecords {
    own: Store,
    readable: Vec<Store>,
    /// Retention serves a shared store, so only the state folder is pruned here.
    is_in_state_folder: bool,
}

/// An object, with the index of the prefix that has it.
pub struct Stored {
    name: String,
    prefix: usize,
}

impl StageRecords {
    pub fn open(project: &Project, stage: &str) -> Result<Self> {
        let prefix = format!("{USES}/{}", project.config.base_name(stage));
        if let Some(store) = ProjectStore::open(Some(project))? {
            return Ok(Self {
                own: store.own.under(&prefix),
                readable: store
                    .readable()
                    .iter()
                    .map(|store| store.under(&prefix))
                    .collect(),
                is_in_state_folder: false,
            });
        }
        let own = open_folder(&project.state_dir()?)?.under(&prefix);
        Ok(Self {
            readable: vec![own.clone()],
            own,
            is_in_state_folder: true,
        })
    }

    pub fn add_record(&self, record: &Record, began: Timestamp) -> Result<()> {
        let settings = hash(&record.conditions.settings);
        let name = format!(
            "{}-{settings}-{}{RECORD_SUFFIX}",
            time_in_name(began),
            random::token()
        );
        self.own.put_json(&name, record)?;
        if self.is_in_state_folder {
            let old = self.newest_first()?.into_iter().skip(MAX_OBJECTS).rev();
            let names: Vec<_> = old.map(|stored| stored.name).collect();
            self.own
                .delete_all(&names)
                .map_err(|error| error.message())
                .or_log("delete old records");
        }
        Ok(())
    }

    /// Stores which of a report's tests must run again. That holds for a run of any kind, as long
    /// as the stage has records at all.
    pub fn add_failures_of(project: &Project, report: &Report) -> Result<()> {
        let failures = PassesAndFailures::of(report).failures(Timestamp::now());
        let mut tests: Vec<_> = failures.into_iter().map(|failure| failure.test).collect();
        let flaky = report
            .tests
            .iter()
            .filter(|test| test.outcome == Outcome::Flaky);
        tests.extend(flaky.map(|test| test.id.to_string()));
        if tests.is_empty() {
            return Ok(());
        }
        let records = Self::open(project, &report.stage)?;
        if report.affected.is_none() && records.newest_first()?.is_empty() {
            return Ok(());
        }
        let name = format!(
            "{}-{}{FAILURES_SUFFIX}",
            time_in_name(Timestamp::now()),
            random::token()
        );
        records.own.put_json(
            &name,
            &Failures {
                version: VERSION,
                tests,
            },
        )
    }

    /// Gives the selector the records that it wants. Returns its selection, and the objects to which
    /// the places in that refer.
    pub fn select(
        &self,
        mut selector: Selector,
        now: &Conditions,
        mode: Mode,
    ) -> Result<(Selection, Vec<Stored>)> {
        let settings = hash(&now.settings);
        let (mut objects, others): (Vec<_>, Vec<_>) =
            self.newest_first()?.into_iter().partition(|stored| {
                stored.name.ends_with(FAILURES_SUFFIX) || stored.name.contains(&settings)
            });
        objects.truncate(MAX_OBJECTS);
        for (place, stored) in objects.iter().enumerate() {
            if !selector.wants_more() {
                break;
            }
            if stored.name.ends_with(RECORD_SUFFIX) {
                if let Some(record) = self.read_record(stored)? {
                    selector.add_record(place, &record);
                }
                continue;
            }
            // Failures that cannot be read might cancel any older pass.
            match self
                .read::<Failures>(stored)?
                .filter(|failures| failures.version <= VERSION)
            {
                Some(failures) => selector.add_failures(&failures),
                None => break,
            }
        }
        // A record with other settings can still say which of them changed.
        if !selector.has_seen_passes()
            && let Some(newest) = others.first()
            && let Some(record) = self.read_record(newest)?
        {
            selector.add_record(objects.len(), &record);
        }
        Ok((selector.finish(mode), objects))
    }

    /// Stores the reused passes again, as one record for the files as they are now.
    pub fn carry(
        &self,
        selection: &Selection,
        objects: &[Stored],
        checkout: &dyn Checkout,
        began: Timestamp,
    ) -> Result<()> {
        let decision = &selection.decision;
        let places = decision.choices.values().filter_map(|choice| match choice {
            Choice::Reuse(pass) => Some(pass.record),
            Choice::Run { .. } => None,
        });
        let mut builder = RecordBuilder::default();
        for place in places.collect::<std::collections::BTreeSet<_>>() {
            if let Some(record) = self.read_record(&objects[place])? {
                let is_from_here = |id: &str| {
                    decision
                        .pass_of(id)
                        .is_some_and(|pass| pass.record == place)
                };
                carry(
                    &record,
                    is_from_here,
                    &selection.unproven,
                    checkout,
                    &mut builder,
                );
            }
        }
        self.add_record(&builder.finish(selection.conditions.clone()), began)
    }

    fn newest_first(&self) -> Result<Vec<Stored>> {
        let mut objects = Vec::new();
        for (prefix, store) in self.readable.iter().enumerate() {
            let names = store.list("")?.into_iter().map(|entry| entry.name);
            let ours = names
                .filter(|name| name.ends_with(RECORD_SUFFIX) || name.ends_with(FAILURES_SUFFIX));
            objects.extend(ours.map(|name| Stored { name, prefix }));
        }
        objects.sort_by(|left, right| right.name.cmp(&left.name));
        Ok(objects)
    }

    /// A record that is damaged, or of a later release, only makes its tests run again.
    fn read_record(&self, stored: &Stored) -> Result<Option<Record>> {
        let record = self.read::<Record>(stored)?;
        Ok(record.filter(|record| record.version <= VERSION && record.is_sound()))
    }

    fn read<T: DeserializeOwned>(&self, stored: &Stored) -> Result<Option<T>> {
        let bytes = self.readable[stored.prefix].get(&stored.name)?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }
}

/// Names sort by this.
fn time_in_name(time: Timestamp) -> String {
    format!("{:017}", time.as_microsecond())
}
