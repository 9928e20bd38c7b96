//! Makes a stage's plan: reads the project's files, collects, and hands both to the planner.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::empty_suites::empty_suite_faults;
use super::head_start::{HeadStart, HeadStartRequest};
use super::named_files::drop_entries_of_other_files;
use super::prepared::{CollectionSummary, PreparedPlan};
use crate::error::{Diagnostic, Error, Result};
use crate::plan::affected::decision::Decision;
use crate::plan::format::{DurationsSource, Plan};
use crate::plan::select::catalog::{Catalog, Collection};
use crate::plan::select::collect_request::CollectRequest;
use crate::plan::select::narrow::Narrowing;
use crate::plan::select::selection::Selection;
use crate::plan::select::stale_durations::stale_duration_ids;
use crate::plan::stage::{Parts, Planner};
use crate::project::durations::Durations;
use crate::project::lists::entry::Entry;
use crate::project::lists::waivers::Waivers;
use crate::project::syntax::source::fail_if_any;
use crate::results::store::{use_newest_snapshot, use_snapshot_of_commit};
use crate::run::session::stage_session::Affected;
use crate::run::session::stage_session::Session;
use crate::runners::registry::runner_of;

/// The inputs from which all splits of a stage are planned.
pub struct StageInputs {
    /// `None` if the stage reads no list, and so takes every test.
    pub(super) entries: Option<Vec<Entry>>,
    pub(super) waivers: Waivers,
    pub(super) durations: Arc<Durations>,
    /// By suite. Empty until the tests have been collected.
    pub(super) collections: BTreeMap<String, Collection>,
}

impl StageInputs {
    /// The names of the suites that were collected.
    pub fn suites(&self) -> impl Iterator<Item = &String> {
        self.collections.keys()
    }

    pub(super) fn summaries(&self) -> BTreeMap<String, CollectionSummary> {
        self.collections
            .iter()
            .map(|(suite, collection)| (suite.clone(), CollectionSummary::of(collection)))
            .collect()
    }
}

impl Session<'_> {
    /// Call this before planning one of several parts or splits, whose other jobs plan for
    /// themselves. If they had other times, some tests could end up in no job.
    ///
    /// A narrowed run does not prove the stage anyway, so it can do without an agreement.
    pub fn agree_on_durations(&self, narrowing: &Narrowing) -> Result<()> {
        if narrowing.is_active() && self.project.needs_snapshot() {
            return use_snapshot_of_commit(self.project)
                .or_else(|_| use_newest_snapshot(self.project));
        }
        use_snapshot_of_commit(self.project)
    }

    /// Sets up, collects and plans the stage, and starts no worker.
    pub fn prepare(&self, narrowing: &Narrowing, parts: Parts) -> Result<PreparedPlan> {
        let (prepared, _no_workers) = self.prepare_new_plan(narrowing, parts, None)?;
        Ok(prepared)
    }

    /// Like [`Self::prepare`], but can start the parts' first workers during collection.
    pub fn prepare_new_plan(
        &self,
        narrowing: &Narrowing,
        parts: Parts,
        head_start: Option<&HeadStartRequest>,
    ) -> Result<(PreparedPlan, HeadStart<'_>)> {
        let config = &self.project.config;
        use_newest_snapshot(self.project)?;
        let mut inputs = self.read_inputs()?;
        let mut requests = self.requests_for_stage(&inputs, narrowing);
        let named_files = self.files_named_by(narrowing);
        if let Some(named_files) = &named_files {
            named_files.restrict(config, &mut requests);
        }

        self.set_up(|suite| requests.contains_key(suite))?;
        let mut head_start = HeadStart::begin(self, head_start, &requests)?;
        inputs.collections = self.collect_with(requests, &mut head_start)?;
        if named_files.is_some()
            && let Some(entries) = &mut inputs.entries
        {
            let catalog = Catalog::new(config, &inputs.collections);
            drop_entries_of_other_files(entries, &catalog, narrowing);
        }

        let mut prepared = self.plan(&inputs, narrowing, &BTreeMap::new(), parts)?;
        prepared.plan.stale_durations = self.obsolete_duration_ids(&inputs);
        prepared.faults = empty_suite_faults(config, &inputs.collections, &prepared.plan);
        prepared.collected = inputs.summaries();
        Ok((prepared, head_start))
    }

    /// Sets up and collects the stage, so that [`Self::plan`] can then plan each of its splits.
    pub fn collect_inputs(&self, narrowing: &Narrowing) -> Result<StageInputs> {
        use_newest_snapshot(self.project)?;
        let mut inputs = self.read_inputs()?;
        let requests = self.requests_for_stage(&inputs, narrowing);
        inputs.collections = self.set_up_and_collect(requests)?;
        Ok(inputs)
    }

    /// Reads the list, the waivers and the durations, and reports the errors of all three together.
    pub(super) fn read_inputs(&self) -> Result<StageInputs> {
        let project = self.project;
        let mut errors = Vec::new();
        let entries = defer_input_errors(project.entries(&self.stage), &mut errors)?;
        let waivers = defer_input_errors(project.waivers(), &mut errors)?;
        let durations = defer_input_errors(project.durations(&self.stage), &mut errors)?;
        let durations = durations.with_estimates(entries.as_deref());
        fail_if_any(errors)?;
        Ok(StageInputs {
            entries,
            waivers,
            durations,
            collections: BTreeMap::new(),
        })
    }

    /// What to collect for the stage's entries, with the filters that the command line adds.
    fn requests_for_stage(
        &self,
        inputs: &StageInputs,
        narrowing: &Narrowing,
    ) -> BTreeMap<String, CollectRequest> {
        let mut requests_by_suite = self.requests_for_entries(inputs.entries.as_deref());
        for (suite, request) in &mut requests_by_suite {
            let runner = runner_of(&self.project.config.suites[suite]);
            let filters = narrowing.filters_for(runner);
            request.filters.extend(filters.cloned());
        }
        requests_by_suite
    }

    /// Runs the `setup` of all suites that the stage needs.
    pub fn set_up_stage(&self) -> Result<()> {
        let entries = self.project.entries(&self.stage)?;
        let requests = self.requests_for_entries(entries.as_deref());
        self.set_up(|suite| requests.contains_key(suite))
    }

    /// Covers all suites of the stage, as a pipeline does, even if this part needs only some.
    pub fn installed_for_stage(&self) -> Result<BTreeMap<String, String>> {
        let entries = self.project.entries(&self.stage)?;
        self.installation_hashes(self.requests_for_entries(entries.as_deref()).keys())
    }

    /// The ids in the durations file whose tests no longer exist.
    pub fn obsolete_duration_ids(&self, inputs: &StageInputs) -> Vec<String> {
        let catalog = Catalog::new(&self.project.config, &inputs.collections);
        let exists = |suite: &_, path: &str| self.root_of(suite).join(path).exists();
        stale_duration_ids(&catalog, &self.stage, inputs.durations.tests.keys(), exists)
    }

    pub(super) fn planner<'p>(
        &'p self,
        inputs: &'p StageInputs,
        catalog: &'p Catalog,
        selection: &'p Selection,
        narrowing: &'p Narrowing,
        reusable: &'p BTreeMap<String, String>,
    ) -> Planner<'p> {
        Planner {
            stage: &self.stage,
            catalog,
            selection,
            waivers: &inputs.waivers,
            durations: &inputs.durations,
            narrowing,
            reusable,
            affected: None,
        }
    }

    /// Sets up and collects the stage, and decides which of its tests must run.
    pub fn decide_whole_stage(&self, affected: Affected) -> Result<Decision> {
        let narrowing = Narrowing::default();
        let inputs = self.collect_inputs(&narrowing)?;
        let catalog = Catalog::new(&self.project.config, &inputs.collections);
        let selection = Selection::new(&catalog, inputs.entries.as_deref())?;
        let reusable = BTreeMap::new();
        let planner = self.planner(&inputs, &catalog, &selection, &narrowing, &reusable);
        self.choose_affected(affected, &planner.candidates()?)
    }

    /// `reusable` has the tests that need not run again, each with the reason.
    pub fn plan(
        &self,
        inputs: &StageInputs,
        narrowing: &Narrowing,
        reusable: &BTreeMap<String, String>,
        parts: Parts,
    ) -> Result<PreparedPlan> {
        let catalog = Catalog::new(&self.project.config, &inputs.collections);
        let selection = Selection::new(&catalog, inputs.entries.as_deref())?;
        let planner = self.planner(inputs, &catalog, &selection, narrowing, reusable);
        let decision = match self.affected {
            Some(affected) => Some(self.choose_affected(affected, &planner.candidates()?)?),
            None => None,
        };
        let planner = Planner {
            affected: decision.as_ref(),
            ..planner
        };
        let mut plan = planner.plan(parts)?;
        plan.durations = self.project.snapshot().map(|snapshot| DurationsSource {
            snapshot: snapshot.name.clone(),
            gpu: self.stage.gpu_or_cpu().to_owned(),
        });
        let import_errors = import_errors(&selection, &plan);
        Ok(PreparedPlan {
            import_errors,
            ..PreparedPlan::new(self, plan)?
        })
    }
}

/// For each of the plan's unimportable entries, the output of the imports that failed.
fn import_errors(selection: &Selection, plan: &Plan) -> BTreeMap<String, String> {
    let mut errors = BTreeMap::new();
    for incomplete in &selection.incomplete_entries {
        if !plan
            .unimportable
            .iter()
            .any(|entry| entry.id == incomplete.id)
        {
            continue;
        }
        let output = incomplete
            .uncollected
            .iter()
            .filter(|file| !file.uncollected.skipped)
            .map(|file| file.uncollected.output.as_str())
            .collect();
        errors.insert(incomplete.id.clone(), output);
    }
    errors
}

/// Adds errors in the input to `errors`, and returns a default value with which to go on.
fn defer_input_errors<T: Default>(result: Result<T>, errors: &mut Vec<Diagnostic>) -> Result<T> {
    match result {
        Err(Error::Input(diagnostics)) => {
            errors.extend(diagnostics);
            Ok(T::default())
        }
        other => other,
    }
}
