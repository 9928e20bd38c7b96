//! Works out the amendment of each part: the tests that it adds, replaces and no longer skips.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::owners::{Owner, Owners};
use crate::plan::costs::Costs;
use crate::plan::format::Plan;
use crate::plan::planned::Amendment;
use crate::plan::select::selection::SelectedIndex;
use crate::plan::stage::Planner;
use crate::project::lists::waivers::StageWaivers;
use crate::runners::test_id::TestId;

/// A plan that was made earlier, together with what this machine selects.
pub struct Comparison<'c> {
    pub planner: &'c Planner<'c>,
    pub plan: &'c Plan,
    pub owners: Owners<'c>,
    pub costs: Costs<'c>,
    pub waivers: StageWaivers,
}

/// How the cases of one function differ between the plan and this machine.
#[derive(Default)]
struct ChangedCases<'p> {
    new_count: usize,
    missing_ids: Vec<&'p str>,
}

impl<'c> Comparison<'c> {
    pub fn new(planner: &'c Planner<'c>, plan: &'c Plan) -> Self {
        Self {
            planner,
            plan,
            owners: Owners::new(plan, planner),
            costs: planner.costs(),
            waivers: planner.waivers.for_stage(planner.stage),
        }
    }

    /// Returns an amendment for each of these parts, by part number.
    pub fn amendments(&self, parts: &[usize]) -> BTreeMap<usize, Amendment> {
        let new_tests = self.new_tests();
        let mut amendments: BTreeMap<_, _> = parts
            .iter()
            .map(|&part| (part, Amendment::default()))
            .collect();
        let mut functions_with_new_tests = BTreeSet::new();
        for (test, owner) in self.owners.assign(&new_tests, &self.costs) {
            let Owner::Part(part) = owner else {
                continue;
            };
            functions_with_new_tests.insert(self.planner.id(test).function());
            if let Some(amendment) = amendments.get_mut(&part) {
                self.add_test(test, amendment);
            }
        }

        let counts = self.count_tests_of(&functions_with_new_tests);
        let replaced = self.replaced_cases(&new_tests);
        let unskipped = self.no_longer_skipped();
        for (&part, amendment) in &mut amendments {
            amendment.replaced = self.plan.partition.parts[part]
                .tests
                .iter()
                .filter(|id| replaced.contains(id.as_str()))
                .cloned()
                .collect();
            amendment.unskipped.clone_from(&unskipped);
            amendment.counts.clone_from(&counts);
        }
        amendments
    }

    /// The tests that should run, but that the plan does not know.
    fn new_tests(&self) -> Vec<SelectedIndex> {
        let mut new_tests = Vec::new();
        for (index, test) in self.planner.selection.tests.iter_enumerated() {
            if !self.owners.knows(test.id) && !test.is_skipped(&self.waivers) {
                new_tests.push(index);
            }
        }
        if self.plan.partial {
            self.keep_only_substitutes(&mut new_tests);
        }
        new_tests
    }

    /// A partial plan lacks most tests on purpose. It gains only the new tests that stand in for
    /// something in it: for a missing case of the same function, or for a file that skipped itself.
    fn keep_only_substitutes(&self, new_tests: &mut Vec<SelectedIndex>) {
        let plan = self.plan;
        let functions_with_missing_cases: HashSet<_> = plan
            .tests
            .keys()
            .filter(|id| self.planner.catalog.find(id).is_none())
            .map(|id| plan.test_id(id).function().to_owned())
            .collect();
        new_tests.retain(|&test| {
            let id = self.planner.id(test);
            let mut skipped_files = plan.skipped_files.iter();
            functions_with_missing_cases.contains(id.function())
                || skipped_files.any(|file| id.is_covered_by(&file.id))
        });
    }

    fn add_test(&self, index: SelectedIndex, amendment: &mut Amendment) {
        let test = &self.planner.selection.tests[index];
        let waiver = test.waiver(&self.waivers);
        let planned = self.planner.planned_test(index, waiver, &self.costs);
        let paths = self.planner.catalog.collections[test.suite].paths.clone();
        amendment.suites.insert(test.suite.to_owned(), paths);
        amendment.added.push((test.id.to_string(), planned));
    }

    /// Counts the selected tests of each of these functions, except for the skipped ones.
    fn count_tests_of(&self, functions: &BTreeSet<&str>) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for test in &self.planner.selection.tests {
            let function = test.id.function();
            if functions.contains(function) && !test.is_skipped(&self.waivers) {
                *counts.entry(function.to_owned()).or_default() += 1;
            }
        }
        counts
    }

    /// The known cases that this machine lacks, but whose function has at least as many new cases.
    /// This happens when ids differ at each import, for example because they contain the time.
    fn replaced_cases(&self, new_tests: &[SelectedIndex]) -> HashSet<&'c str> {
        let catalog = self.planner.catalog;
        let mut functions = HashMap::<&str, ChangedCases>::new();
        for &test in new_tests {
            let function = self.planner.id(test).function();
            functions.entry(function).or_default().new_count += 1;
        }
        for text in self.owners.known_ids() {
            let id = TestId::in_project(catalog.config, text);
            if let Some(cases) = functions.get_mut(id.function())
                && catalog.find(text).is_none()
            {
                cases.missing_ids.push(text);
            }
        }
        functions
            .into_values()
            .filter(|cases| cases.new_count >= cases.missing_ids.len())
            .flat_map(|cases| cases.missing_ids)
            .collect()
    }

    /// The entries and files that skipped themselves during planning, but have tests here. Sorted.
    fn no_longer_skipped(&self) -> Vec<String> {
        let incomplete = &self.planner.selection.incomplete_entries;
        let still_uncollected: HashSet<_> = incomplete
            .iter()
            .flat_map(|entry| &entry.uncollected)
            .map(|file| &file.name)
            .collect();
        let entries = self.plan.skipped.iter();
        let files = self.plan.skipped_files.iter();
        let collected_files = files.filter(|file| !still_uncollected.contains(&file.id));
        let names: BTreeSet<_> = entries
            .chain(collected_files)
            .map(|skipped| &skipped.id)
            .filter(|name| self.has_selected_tests(name))
            .collect();
        names.into_iter().cloned().collect()
    }

    /// Whether the entry or file with this name has any selected test on this machine.
    fn has_selected_tests(&self, name: &str) -> bool {
        let tests = &self.planner.selection.tests;
        let mut entries = tests.iter().flat_map(|test| &test.entries);
        entries.any(|entry| entry.text == name)
            || tests.iter().any(|test| test.id.is_covered_by(name))
    }
}
