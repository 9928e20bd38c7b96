//! Prepares to run a plan that was made earlier, perhaps on another machine.

use std::collections::{BTreeMap, BTreeSet};

use super::empty_suites::empty_suite_faults;
use super::head_start::{HeadStart, HeadStartRequest};
use super::prepared::PreparedPlan;
use super::stage::StageInputs;
use crate::error::Result;
use crate::plan::amend::CheckedPlan;
use crate::plan::format::Plan;
use crate::plan::select::catalog::Catalog;
use crate::plan::select::collect_request::CollectRequest;
use crate::plan::select::narrow::Narrowing;
use crate::plan::select::selection::Selection;
use crate::project::config::{Config, Suite};
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::run::options::Purpose;
use crate::run::session::stage_session::Session;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

impl Session<'_> {
    /// Runs the set-up of a plan's suites, and takes the plan as it is, without collecting. Fails
    /// if the project no longer has one of the suites.
    pub fn prepare_without_collecting(&self, plan: Plan) -> Result<PreparedPlan> {
        let prepared = PreparedPlan::unchecked(self, plan)?;
        self.set_up(|suite| prepared.plan.suites.contains_key(suite))?;
        Ok(prepared)
    }

    /// Collects what these parts of a plan need, and amends the plan where this machine's tests
    /// differ.
    pub fn prepare_given_plan(
        &self,
        given: Plan,
        parts: &[usize],
        purpose: Purpose,
        head_start: Option<&HeadStartRequest>,
    ) -> Result<(PreparedPlan, HeadStart<'_>)> {
        let config = &self.project.config;
        given.check_suites(config)?;
        let mut inputs = self.read_inputs()?;
        let mut requests = self.requests_for_entries(inputs.entries.as_deref());
        restrict_to_parts(config, &given, parts, &mut requests);
        let imports_all_files = requests.values().all(|suite| suite.exclude.is_empty());

        // A pipeline runs the set-up before it starts its jobs.
        if purpose != Purpose::Job {
            self.set_up(|suite| requests.contains_key(suite))?;
        }
        self.prepare_suites_for_given_plan(&given, parts)?;
        let mut head_start = HeadStart::begin(self, head_start, &requests)?;
        inputs.collections = self.collect_with(requests, &mut head_start)?;

        let checked = self.compare_with_collection(&given, parts, &inputs);
        let mut faults: Vec<_> = checked
            .mismatches
            .into_iter()
            .map(|message| Fault::new(FaultCode::PlanMismatch, Severity::Error, message))
            .collect();
        // Only a run that has looked at every file can tell that a suite has no test.
        if imports_all_files && !given.checked && parts.contains(&given.first_busy_part()) {
            let plan = &checked.plan;
            faults.extend(empty_suite_faults(config, &inputs.collections, plan));
        }
        let prepared = PreparedPlan {
            given: Some(given),
            amendments: checked.amendments,
            faults,
            collected: inputs.summaries(),
            ..PreparedPlan::new(self, checked.plan)?
        };
        Ok((prepared, head_start))
    }

    fn compare_with_collection(
        &self,
        given: &Plan,
        parts: &[usize],
        inputs: &StageInputs,
    ) -> CheckedPlan {
        if given.checked {
            return CheckedPlan {
                plan: given.clone(),
                amendments: BTreeMap::new(),
                mismatches: Vec::new(),
            };
        }
        let catalog = Catalog::new(&self.project.config, &inputs.collections);
        // Entries that match nothing are ignored here. A planned test that has vanished becomes
        // `not_run`, which tells the user more than an error about its entry would.
        let selection = Selection::best_effort(&catalog, inputs.entries.as_deref(), |_, _| {});
        let narrowing = Narrowing::default();
        let reusable = BTreeMap::new();
        let planner = self.planner(inputs, &catalog, &selection, &narrowing, &reusable);
        planner.check(given, parts)
    }
}

/// Reduces what is collected to the suites and files that these parts need.
///
/// The plan's first busy part also runs any new test that belongs with no planned one. Only that
/// part has to look into the suites and files in which it has no planned test.
fn restrict_to_parts(
    config: &Config,
    plan: &Plan,
    parts: &[usize],
    requests_by_suite: &mut BTreeMap<String, CollectRequest>,
) {
    let tests_here: Vec<_> = parts
        .iter()
        .flat_map(|&part| &plan.partition.parts[part].tests)
        .collect();
    let suites_here: BTreeSet<_> = tests_here.iter().map(|&id| &plan.tests[id].suite).collect();
    let takes_new_tests = parts.contains(&plan.first_busy_part()) && plan.named_files.is_empty();

    requests_by_suite.retain(|suite, _| {
        let may_add_tests = !plan.partial || runner_of(&config.suites[suite]).has_sessions();
        suites_here.contains(suite) || (takes_new_tests && may_add_tests)
    });
    for suite in suites_here {
        let request = requests_by_suite.entry(suite.clone()).or_default();
        add_planned_paths(plan, suite, request);
    }

    let mut files_here: BTreeSet<_> = tests_here.iter().map(|id| path_of(id)).collect();
    if takes_new_tests {
        let waived_or_reused = plan.waived_or_reused();
        files_here.extend(waived_or_reused.map(|test| path_of(&test.id)));
    }
    for (name, request) in requests_by_suite {
        let suite = &config.suites[name];
        request.files = plan.named_files.get(name).cloned();
        if runner_of(suite).imports_own_files(suite) {
            request.exclude = files_of_other_parts(plan, suite, &files_here);
        }
    }
}

/// Adds the paths from which the plan was collected, since the lists may have changed meanwhile.
fn add_planned_paths(plan: &Plan, suite: &str, request: &mut CollectRequest) {
    match plan.suites.get(suite) {
        Some(paths) if !paths.is_empty() => {
            let requested_paths = request.paths.get_or_insert_default();
            requested_paths.extend(paths.iter().cloned());
        }
        // The plan was collected from the runner's default paths.
        _ => request.paths = None,
    }
}

/// The files that only other parts or splits need, as paths from the suite's root.
fn files_of_other_parts(plan: &Plan, suite: &Suite, files_here: &BTreeSet<&str>) -> Vec<String> {
    let all_tests = plan.tests.keys().chain(&plan.in_other_splits);
    let other_files: BTreeSet<_> = all_tests
        .map(|id| path_of(id))
        .filter(|file| !files_here.contains(file))
        .collect();
    other_files
        .into_iter()
        .filter_map(|file| file.strip_prefix(&suite.prefix))
        .filter(|file| !file.is_empty())
        .map(str::to_owned)
        .collect()
}
