//! The steps from a stage's selected tests to its plan: divide the tests among the splits, apply
//! the flags and waivers, and balance the parts.

use std::collections::BTreeSet;

use super::planner::Planner;
use crate::error::Diagnostic;
use crate::host::hash::hash;
use crate::plan::balance::ItemIndex;
use crate::plan::costs::Costs;
use crate::plan::format::{KnownResult, Partition, Plan};
use crate::plan::order::sort_into_run_order;
use crate::plan::partition::{MissedTarget, Parts, divide_into_parts};
use crate::plan::select::missing_red_tests::refuse_missing_red_tests;
use crate::plan::select::selection::SelectedIndex;
use crate::plan::ties::Tie;
use crate::project::lists::entry::Action;
use crate::project::lists::waivers::StageWaivers;

impl Planner<'_> {
    /// Makes the plan of the stage, or of its split.
    pub fn plan(&self, parts: Parts) -> Result<Plan, Vec<Diagnostic>> {
        let as_list = |error| vec![error];
        refuse_missing_red_tests(self.narrowing, self.selection, &self.stage.name)
            .map_err(as_list)?;
        let waivers = self.waivers.for_stage(self.stage);
        let costs = self.costs();
        let splits = self.divide_among_splits(&costs).map_err(as_list)?;
        let kept = self.narrow(&splits.this_split, &costs).map_err(as_list)?;

        let mut plan = self.empty_plan(&splits.other_splits);
        let tests_to_run = self.add_tests(&kept, &waivers, &costs, &mut plan);
        plan.affected = self.savings(&kept, &costs, &plan);
        self.add_uncollected_files(&waivers, &mut plan);
        self.refuse_empty_plan(&plan, &splits)?;
        self.add_suites(&tests_to_run, &mut plan);
        plan.partition = self
            .balance_parts(&tests_to_run, &costs, parts)
            .map_err(|missed| vec![missed_target_error(missed)])?;
        plan.partition.id = plan_id(&plan);
        Ok(plan)
    }

    fn empty_plan(&self, tests_of_other_splits: &[SelectedIndex]) -> Plan {
        let all_ids: BTreeSet<_> = self.selection.tests.iter().map(|test| test.id).collect();
        Plan {
            stage: self.stage.name.clone(),
            selection_id: hash(&all_ids),
            partial: self.narrowing.is_active(),
            in_other_splits: self.id_texts(tests_of_other_splits),
            ..Plan::default()
        }
    }

    /// Adds each test to the plan as waived, as reused, or as a test to run. Returns the last kind.
    fn add_tests(
        &self,
        tests: &[SelectedIndex],
        waivers: &StageWaivers,
        costs: &Costs,
        plan: &mut Plan,
    ) -> Vec<SelectedIndex> {
        let ties_that_must_run = self.ties_that_must_run(tests, waivers, costs);
        let mut tests_to_run = Vec::new();
        for &test in tests {
            let id = self.id(test);
            let waiver = self.selection.tests[test].waiver(waivers);
            if self.narrowing.run_waived {
                if waiver.is_none() {
                    continue;
                }
            } else if let Some(waiver) = waiver
                && waiver.action == Action::Skip
            {
                plan.waived.push(KnownResult::new(id, waiver.reason));
                continue;
            }

            if let Some(reason) = self.reason_for_reuse(id)
                && !costs.is_in_any_tie(test, &ties_that_must_run)
            {
                plan.reused.push(KnownResult::new(id, Some(&reason)));
                continue;
            }

            plan.tests
                .insert(id.to_string(), self.planned_test(test, waiver, costs));
            for (group, seconds) in costs.setup_times(test) {
                if seconds > 0.0 {
                    plan.setup.insert(group, seconds);
                }
            }
            tests_to_run.push(test);
        }
        tests_to_run
    }

    /// A test may depend on the tests that it is tied to, so a tie is reused whole or not at all.
    fn ties_that_must_run(
        &self,
        tests: &[SelectedIndex],
        waivers: &StageWaivers,
        costs: &Costs,
    ) -> BTreeSet<Tie> {
        let must_run = |&index: &SelectedIndex| {
            let test = &self.selection.tests[index];
            !test.is_skipped(waivers) && self.reason_for_reuse(test.id).is_none()
        };
        costs.ties_of(tests.iter().copied().filter(must_run))
    }

    /// Records how the suites were collected, so that workers can collect them in the same way.
    fn add_suites(&self, tests_to_run: &[SelectedIndex], plan: &mut Plan) {
        let collections = self.catalog.collections;
        let suites_with_tests: BTreeSet<_> = tests_to_run
            .iter()
            .map(|&test| self.selection.tests[test].suite)
            .collect();
        for suite in suites_with_tests {
            let paths = collections[suite].paths.clone();
            plan.suites.insert(suite.to_owned(), paths);
        }
        for (suite, collection) in collections {
            if let Some(files) = &collection.files {
                plan.named_files.insert(suite.clone(), files.clone());
            }
        }
    }

    fn balance_parts(
        &self,
        tests: &[SelectedIndex],
        costs: &Costs,
        parts: Parts,
    ) -> Result<Partition, MissedTarget> {
        let work = costs.workload(tests);
        let id_of_item = |item: ItemIndex| self.id(work.tests_of_item[item][0]).to_string();
        let ids_of_part = |items: &[ItemIndex]| {
            let mut tests = work.tests_of(items);
            let suspicion = self.suspicion_by_file(&tests, costs);
            sort_into_run_order(&mut tests, costs, &suspicion);
            self.id_texts(&tests)
        };
        divide_into_parts(&work.workload, parts, id_of_item, ids_of_part)
    }

    fn id_texts(&self, tests: &[SelectedIndex]) -> Vec<String> {
        tests
            .iter()
            .map(|&test| self.id(test).to_string())
            .collect()
    }
}

fn missed_target_error(missed: MissedTarget) -> Diagnostic {
    let culprit = missed.slow_test.as_deref().unwrap_or("the longest part");
    let message = format!(
        "no number of parts meets --target: {culprit} takes {:.1}s",
        missed.best_seconds
    );
    Diagnostic::new(message).help("raise --target")
}

/// A hash of the plan, without the messages of imports that failed or skipped. Such a message can
/// name the host, a device or a temporary path, and the id must be equal on every machine.
fn plan_id(plan: &Plan) -> String {
    let mut plan = plan.clone();
    let import_results = plan
        .unimportable
        .iter_mut()
        .chain(&mut plan.skipped)
        .chain(&mut plan.skipped_files);
    for result in import_results {
        result.reason = None;
    }
    for message in &mut plan.import_faults {
        message.clear();
    }
    hash(&plan)
}
