//! Plans every stage of a pipeline before any of them runs, so that wrong input costs no GPU time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use super::failed_setup;
use super::folder::PipelineFolder;
use super::passes::{self, PassOrigins, ReusePolicy};
use super::request::Request;
use super::rules::choose::ChosenStage;
use super::rules::jobs::{self, PartCost};
use super::rules::matrix::{MatrixJob, runner_label};
use super::stage_choice::FailedTests;
use crate::error::{Diagnostic, Error, Result};
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::plan::format::{Plan, rounded};
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::git::Checkout;
use crate::project::syntax::source::fail_if_any;
use crate::results::passes::reuse::{self, Conditions, Origins};
use crate::results::pipeline::{Pipeline, PipelineStage};
use crate::results::store::ProjectStore;
use crate::run::prepare::stage::StageInputs;
use crate::run::session::stage_session::Affected;
use crate::run::session::stage_session::Session;
use crate::runners::test_id::TestId;

/// Collecting a stage's tests imports a whole framework, which takes much memory.
const MAX_PARALLEL_COLLECTIONS: usize = 8;

/// Collects and plans the stages of a new pipeline.
pub struct PipelinePlanner<'p> {
    pub project: &'p Project,
    pub request: &'p Request,
    pub pipeline: &'p Pipeline,
    pub reuse: ReusePolicy,
    pub store: Option<&'p ProjectStore>,
    pub failed_tests: &'p FailedTests,
    /// Where the plans are written. A dry run has no folder.
    pub folder: Option<&'p PipelineFolder>,
}

/// What stays in memory of the plans once they are on disk, in the project file's order.
pub struct PlannedStages(Vec<PlannedSplit>);

struct PlannedSplit {
    name: String,
    stage: Stage,
    details: PipelineStage,
    /// The cost of each part that has work to do, by the part's number.
    part_costs: BTreeMap<usize, PartCost>,
    /// The `--test` patterns that match a test of this split.
    matched_patterns: Vec<String>,
    pass_origins: Origins,
}

/// What is worked out once for a stage, and shared by all its splits.
struct CollectedStage {
    tests: StageInputs,
    /// Why the stage is expected to run degraded, if it is.
    degraded_reason: Option<String>,
    /// A hash of each suite's toolchain and packages.
    installed: BTreeMap<String, String>,
}

impl PipelinePlanner<'_> {
    /// Plans the chosen splits, and drops those that `--test` or `--failed` leaves empty.
    ///
    /// Wrong input is reported for all stages at once.
    pub fn plan(&self, chosen: &[ChosenStage]) -> Result<PlannedStages> {
        let stages: Vec<&[ChosenStage]> = chosen
            .chunk_by(|left, right| left.stage.base == right.stage.base)
            .collect();
        let mut planned = Vec::new();
        let mut input_errors = Vec::new();
        for result in self.plan_in_parallel(&stages) {
            match result {
                Ok(splits) => planned.extend(splits),
                Err(Error::Input(diagnostics)) => input_errors.extend(diagnostics),
                Err(error) => return Err(error),
            }
        }
        fail_if_any(input_errors)?;
        fail_if_any(self.unmatched_pattern_errors(&planned))?;
        if planned.is_empty() && !chosen.is_empty() {
            return Err(Error::input(if self.request.flags.run_waived {
                "--run-waived: none of the chosen stages has a waived test"
            } else {
                "none of the chosen stages has those tests any more"
            }));
        }
        Ok(PlannedStages(planned))
    }

    /// Returns one result for each stage, in the order of `stages`.
    fn plan_in_parallel(&self, stages: &[&[ChosenStage]]) -> Vec<Result<Vec<PlannedSplit>>> {
        let next_index = AtomicUsize::new(0);
        let plan_until_none_is_left = || {
            let mut results = Vec::new();
            loop {
                let index = next_index.fetch_add(1, Ordering::Relaxed);
                let Some(splits) = stages.get(index) else {
                    return results;
                };
                let planned = self.plan_stage(splits);
                let planned = planned.or_else(|error| self.tolerate_failure(splits, error));
                results.push((index, planned));
            }
        };

        let cpu_count = thread::available_parallelism().map_or(1, usize::from);
        let mut results_by_index = BTreeMap::new();
        thread::scope(|scope| {
            let threads: Vec<_> = (0..cpu_count.min(MAX_PARALLEL_COLLECTIONS))
                .map(|_| scope.spawn(plan_until_none_is_left))
                .collect();
            for thread in threads {
                match thread.join() {
                    Ok(results) => results_by_index.extend(results),
                    Err(payload) => panic::resume_unwind(payload),
                }
            }
        });
        results_by_index.into_values().collect()
    }

    /// Plans the splits of one stage. They share one collection, so they agree on the tests.
    fn plan_stage(&self, splits: &[ChosenStage]) -> Result<Vec<PlannedSplit>> {
        let first_split = splits[0].stage.clone();
        let mut session = passes::open_session(self.project, self.pipeline, first_split)?;
        let runs_here = self.request.runs_on_this_machine();
        session.affected = self
            .request
            .flags
            .affected
            .map(|mode| Affected { mode, runs_here });
        let degraded_reason = session.expected_degradation(runs_here);
        let tests = session.collect_inputs(&Narrowing::default())?;
        let collected = CollectedStage {
            installed: self.installed_packages(&session, &tests),
            tests,
            degraded_reason,
        };

        let mut planned = Vec::new();
        for chosen in splits {
            session.stage = chosen.stage.clone();
            if let Some(split) = self.plan_split(&session, chosen, &collected)? {
                planned.push(split);
            }
        }
        Ok(planned)
    }

    /// Keeps a stage that could not be planned in the pipeline, as a red one, if it may fail.
    fn tolerate_failure(&self, splits: &[ChosenStage], error: Error) -> Result<Vec<PlannedSplit>> {
        let stage = &splits[0].stage;
        let fault = match failed_setup::tolerable_fault(&error) {
            Some(fault) if stage.config.allow_failure => fault,
            _ => return Err(error),
        };
        eprint_line(&format!(
            "warning: {} has failed, which is allowed: {}",
            stage.base,
            one_line(&fault.message)
        ));
        let mut planned = Vec::new();
        for chosen in splits {
            if let Some(folder) = self.folder {
                let session =
                    passes::open_session(self.project, self.pipeline, chosen.stage.clone())?;
                failed_setup::write_run(&session, &fault, self.checkout(), folder)?;
            }
            planned.push(PlannedSplit::without_tests(chosen));
        }
        Ok(planned)
    }

    /// Plans one split and writes its run folder. Returns `None` if narrowing leaves it no test.
    fn plan_split(
        &self,
        session: &Session,
        chosen: &ChosenStage,
        collected: &CollectedStage,
    ) -> Result<Option<PlannedSplit>> {
        let stage = &chosen.stage;
        // A dirty pipeline neither reuses nor stores passes, and so is spared the hashing.
        let configuration = match self.pipeline.clean_commit() {
            Some(_) => session.configuration_hash(&collected.installed),
            None => String::new(),
        };
        let conditions = Conditions {
            configuration: &configuration,
            degraded: collected.degraded_reason.is_some(),
        };
        let reusable = self.reuse.reusable_tests(
            self.project,
            self.store,
            self.pipeline,
            &stage.name,
            conditions,
        )?;
        let pass_origins = reusable.origins;

        let narrowing = self.narrowing_for(&stage.name);
        let reuse_reasons = reuse::reasons(&pass_origins);
        let parts = Parts::of_stage(&stage.config);
        let mut prepared = session.plan(&collected.tests, &narrowing, &reuse_reasons, parts)?;
        if self.request.store_durations || prepared.plan.durations.is_some() {
            prepared.plan.stale_durations = session.obsolete_duration_ids(&collected.tests);
        }
        let plan = &prepared.plan;
        let test_ids = all_test_ids(plan);
        if plan.partial && test_ids.is_empty() {
            return Ok(None);
        }
        session.warn_of_new_plan(plan, parts);

        if let Some(folder) = self.folder {
            let degraded_reason = collected.degraded_reason.clone();
            let out = folder.stage_folder(&stage.name);
            session.write_unstarted_run(&prepared, degraded_reason, self.checkout(), &out)?;
        }
        let part_costs = jobs::costs_of_busy_parts(plan);
        Ok(Some(PlannedSplit {
            name: stage.name.clone(),
            stage: stage.clone(),
            details: PipelineStage {
                why: chosen.why.clone(),
                gpu: stage.config.gpu.clone(),
                allow_failure: stage.config.allow_failure,
                configuration,
                installed: collected.installed.clone(),
                earlier_failures: reusable.earlier_failures,
                ..counts_and_estimates(plan, &part_costs)
            },
            part_costs,
            matched_patterns: matched_patterns(&narrowing, plan, &test_ids),
            pass_origins,
        }))
    }

    /// Combines `--failed` and `--test`. A pattern need only match in one split of the pipeline.
    fn narrowing_for(&self, split: &str) -> Narrowing {
        let failed_tests = self.failed_tests.get(split).cloned().unwrap_or_default();
        Narrowing {
            tests: self.request.flags.tests.clone(),
            run_waived: self.request.flags.run_waived,
            may_match_nothing: true,
            ..failed_tests
        }
    }

    /// The checkout as it was when the pipeline began.
    fn checkout(&self) -> Option<Checkout> {
        Some(Checkout {
            commit: self.pipeline.commit.clone()?,
            dirty: self.pipeline.dirty,
            edits_hash: None,
        })
    }

    /// A hash of each suite's toolchain and packages. A dirty pipeline stores no passes, and so
    /// needs none.
    fn installed_packages(
        &self,
        session: &Session,
        tests: &StageInputs,
    ) -> BTreeMap<String, String> {
        if self.pipeline.clean_commit().is_none() {
            return BTreeMap::new();
        }
        match session.installation_hashes(tests.suites()) {
            Ok(installed) => installed,
            Err(error) => {
                eprint_line(&format!(
                    "no pass is reused: {}",
                    one_line(&error.message())
                ));
                let unknown = passes::unknown_installation(self.pipeline);
                tests
                    .suites()
                    .map(|suite| (suite.clone(), unknown.clone()))
                    .collect()
            }
        }
    }

    fn unmatched_pattern_errors(&self, planned: &[PlannedSplit]) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for pattern in &self.request.flags.tests {
            let is_matched = planned
                .iter()
                .any(|split| split.matched_patterns.contains(pattern));
            if !is_matched {
                let message = format!("--test `{pattern}` matches no test of the chosen stages");
                let help = "`ci-run which` finds a test's stages; name them with --stage-list";
                errors.push(Diagnostic::new(message).help(help));
            }
        }
        errors
    }
}

impl PlannedSplit {
    fn without_tests(chosen: &ChosenStage) -> Self {
        let stage = &chosen.stage;
        Self {
            name: stage.name.clone(),
            stage: stage.clone(),
            details: PipelineStage {
                why: chosen.why.clone(),
                gpu: stage.config.gpu.clone(),
                allow_failure: stage.config.allow_failure,
                ..PipelineStage::default()
            },
            part_costs: BTreeMap::new(),
            matched_patterns: Vec::new(),
            pass_origins: Origins::new(),
        }
    }
}

impl PlannedStages {
    /// Fills in the pipeline's stages and its estimated cost.
    pub fn record_in(&self, pipeline: &mut Pipeline) {
        let mut gpu_minutes = 0.0;
        for split in &self.0 {
            pipeline.stages.push(split.name.clone());
            pipeline
                .details
                .insert(split.name.clone(), split.details.clone());
            gpu_minutes += split.details.gpu_minutes;
        }
        pipeline.gpu_minutes = rounded(gpu_minutes);
    }

    /// One job for each part that has work to do.
    pub fn matrix_jobs(&self) -> Vec<MatrixJob> {
        let mut jobs = Vec::new();
        for split in &self.0 {
            for (&part, cost) in &split.part_costs {
                jobs.push(MatrixJob {
                    stage: split.name.clone(),
                    part,
                    gpu: split.details.gpu.clone(),
                    gpus: cost.peak_gpus,
                    nodes: split.stage.nodes(),
                    runner: runner_label(&split.stage, cost.peak_gpus),
                    allow_failure: split.details.allow_failure,
                });
            }
        }
        jobs
    }

    pub fn into_pass_origins(self) -> PassOrigins {
        let splits = self.0.into_iter();
        let by_stage = splits.map(|split| (split.name, split.pass_origins));
        PassOrigins::FromPlanning(by_stage.collect())
    }
}

/// The tests that the plan runs, and those whose outcome it already knows.
fn all_test_ids(plan: &Plan) -> Vec<TestId> {
    let not_run = [
        &plan.reused,
        &plan.waived,
        &plan.unimportable,
        &plan.skipped,
    ];
    let ids_not_run = not_run.into_iter().flatten().map(|test| &test.id);
    let ids = plan.tests.keys().chain(ids_not_run);
    ids.map(|id| plan.test_id(id)).collect()
}

/// The `--test` patterns that match one of these ids.
///
/// If a file failed to import, any pattern might name one of its tests, so all count as matched.
fn matched_patterns(narrowing: &Narrowing, plan: &Plan, test_ids: &[TestId]) -> Vec<String> {
    let mut patterns = narrowing.tests.clone();
    if plan.unimportable.is_empty() {
        let test_ids: Vec<&TestId> = test_ids.iter().collect();
        let unmatched = narrowing.unmatched_patterns(&test_ids, &[]);
        patterns.retain(|pattern| !unmatched.contains(&pattern.as_str()));
    }
    patterns
}

/// The figures of a stage that follow from its plan. All other fields have their defaults.
pub(super) fn counts_and_estimates(
    plan: &Plan,
    part_costs: &BTreeMap<usize, PartCost>,
) -> PipelineStage {
    let part_estimates = plan.partition.parts.iter().map(|part| part.estimate_s);
    let mut gpu_minutes = 0.0;
    for cost in part_costs.values() {
        gpu_minutes += cost.gpu_minutes;
    }
    PipelineStage {
        tests: plan.tests.len(),
        reused: plan.reused.len(),
        estimate_s: part_estimates.fold(0.0, f64::max),
        gpu_minutes: rounded(gpu_minutes),
        ..PipelineStage::default()
    }
}
