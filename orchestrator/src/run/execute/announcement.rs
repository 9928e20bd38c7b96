//! What a run tells the store before its first test and after its last, so that passes are reused
//! only when that is safe. A pipeline does this itself for its jobs.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::plan::format::Plan;
use crate::project::disk::git;
use crate::results::journal::Journal;
use crate::results::journal::record::{Record, ReuseKey};
use crate::results::store::{ProjectStore, StageRecords, store_fault};
use crate::results::verdict::Scope;
use crate::run::failures;
use crate::run::options::{Options, Purpose};
use crate::run::schedule::workload::Workload;
use crate::run::session::stage_session::Session;

/// A run whose tests count as failed in the store, until it stores how they ended.
pub struct Announcement {
    records: StageRecords,
    /// `None` if the run's passes are not to be reused.
    inputs: Option<Inputs>,
}

/// What the run's passes depend on, as it was before the first test.
struct Inputs {
    key: ReuseKey,
    installed: BTreeMap<String, String>,
}

impl Session<'_> {
    /// Returns `None` without a store or a commit. Fails if the store cannot be reached.
    pub(super) fn announce_to_store(
        &self,
        plan: &Plan,
        workload: &Workload,
        options: &Options,
    ) -> Result<Option<Announcement>> {
        if options.purpose == Purpose::Job {
            return Ok(None);
        }
        let Some(store) = ProjectStore::open(Some(self.project))? else {
            return Ok(None);
        };
        let Some(checkout) = &self.watch_checkout().at_start else {
            return Ok(None);
        };
        let records = store.stage_records(&checkout.commit, &plan.stage);
        let mut inputs = None;
        if !checkout.dirty
            && self.runs_as_a_pipeline_would(plan, options)
            && let Ok(installed) = self.installed_for_stage()
        {
            let key = ReuseKey {
                split: self.stage.name_in_pipelines(),
                configuration: self.configuration_hash(&installed),
                earlier_failures: records.failures_so_far()?,
            };
            inputs = Some(Inputs { key, installed });
        }
        let tests = workload.tests.iter().map(|test| test.id.to_string());
        records.open_run(&self.run_id, tests.collect())?;
        Ok(Some(Announcement { records, inputs }))
    }

    /// A test that passed under other flags might fail in a pipeline.
    fn runs_as_a_pipeline_would(&self, plan: &Plan, options: &Options) -> bool {
        let settings = &self.settings;
        options.purpose == Purpose::Run
            && options.terminal.is_none()
            && !plan.partial
            && settings.runner_args.is_empty()
            && settings.timeout_s.is_none()
            && settings.retries.is_none()
            && settings.profiler.is_none()
            && git::first_untracked_path(&self.project.root).is_none()
    }
}

impl Announcement {
    /// The record for the journals, unless files or packages appeared while the tests ran.
    pub fn reuse_key(&self, session: &Session) -> Option<Record> {
        let Inputs { key, installed } = self.inputs.as_ref()?;
        let installed_now = session.fresh_installation_hashes(installed.keys()).ok()?;
        let is_unchanged = installed_now == *installed
            && git::first_untracked_path(&session.project.root).is_none();
        is_unchanged.then(|| Record::ReuseKey(Box::new(key.clone())))
    }

    /// Stores the run's failures. If that cannot be done, the first journal gets a fault.
    pub fn close(self, run_id: &str, plan: &Plan, journals: &mut [Journal], scope: Scope) {
        let failures = failures::in_journals(plan, journals, scope);
        if let Err(error) = self.records.close_run(run_id, &failures)
            && let Some(journal) = journals.first_mut()
        {
            journal.add(Record::Fault(store_fault(&error)));
        }
    }
}
