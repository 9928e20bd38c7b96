//! Checks a plan that was made earlier against what this machine collects.
//!
//! Tests that exist only here must run exactly once, although the parts cannot talk to each other. So each goes to
//! a part by a rule that reads only the plan: every part that sees the test comes to the same answer.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::costs::Costs;
use super::format::Plan;
use super::planned::Amendment;
use super::stage::Planner;
use crate::project::config::Config;
use crate::project::lists::entry::Action;
use crate::runners::test_id::{TestId, name_covers};

pub struct Checked {
    /// With the amendments of the parts that run here, and with this machine's order and ties.
    pub plan: Plan,
    pub amendments: BTreeMap<usize, Amendment>,
    /// Why the plan cannot give a true result on this machine.
    pub mismatches: Vec<String>,
}

/// A part of this plan, or `None` for another split.
type Owner = Option<usize>;

/// Who has each test that the plan knows of.
struct Owners<'p> {
    by_id: BTreeMap<&'p str, Owner>,
    by_function: HashMap<String, Owner>,
    by_file: HashMap<String, Owner>,
    /// Ids are taken apart by the project file, which every machine has, and not by this machine's collection.
    config: &'p Config,
    of_the_rest: Owner,
}

impl<'p> Owners<'p> {
    fn new(plan: &'p Plan, config: &'p Config, is_first_split: bool) -> Self {
        let first = Some(plan.first_busy_part());
        let mut by_id = BTreeMap::new();
        by_id.extend(plan.elsewhere.iter().map(|id| (id.as_str(), None)));
        by_id.extend(
            plan.waived
                .iter()
                .chain(&plan.reused)
                .map(|one| (one.id.as_str(), first)),
        );
        for (index, part) in plan.layout.parts.iter().enumerate() {
            by_id.extend(part.tests.iter().map(|id| (id.as_str(), Some(index))));
        }
        // The least id decides, since all splits know the same ids but not the same order.
        let mut by_function = HashMap::new();
        let mut by_file = HashMap::new();
        for (&id, &owner) in &by_id {
            let id = TestId::in_project(config, id);
            if id.file() != id.as_str() {
                by_function.entry(id.function().to_owned()).or_insert(owner);
                by_file.entry(id.file().to_owned()).or_insert(owner);
            }
        }
        Self {
            by_id,
            config,
            by_function,
            by_file,
            of_the_rest: first.filter(|_| is_first_split),
        }
    }

    /// A new test goes with its function, or else with its file.
    fn of_new(&self, id: &str) -> Owner {
        let id = TestId::in_project(self.config, id);
        let relative = self
            .by_function
            .get(id.function())
            .or_else(|| self.by_file.get(id.file()));
        relative.copied().unwrap_or(self.of_the_rest)
    }
}

impl Planner<'_> {
    /// `parts` are those that run here.
    pub fn check(&self, plan: &Plan, parts: &[usize]) -> Checked {
        let tests = &self.selection.tests;
        let costs = Costs::new(self.catalog, self.stage, tests, self.durations);
        let waivers = self.waivers.for_stage(self.stage);
        let owners = Owners::new(
            plan,
            self.catalog.config,
            self.stage.split.is_none_or(|split| split == 1),
        );
        let is_due =
            |test: &usize| !matches!(tests[*test].waiver(&waivers), Some((Action::Skip, _)));
        let is_new = |test: &usize| !owners.by_id.contains_key(tests[*test].id.as_str());
        let mut new: Vec<_> = (0..tests.len()).filter(is_new).filter(is_due).collect();
        if plan.partial {
            self.keep_those_meant(plan, &mut new);
        }

        let mut amendments: BTreeMap<_, _> = parts
            .iter()
            .map(|&part| (part, Amendment::default()))
            .collect();
        let mut counts = BTreeMap::new();
        for (test, owner) in self.owners_of(&new, &owners, &costs) {
            let Some(part) = owner else { continue };
            counts.insert(tests[test].id.function().to_owned(), 0);
            if let Some(amendment) = amendments.get_mut(&part) {
                let planned = self.planned(test, tests[test].waiver(&waivers), &costs);
                amendment.suites.insert(
                    planned.suite.clone(),
                    self.catalog.collections[&planned.suite].paths.clone(),
                );
                amendment.added.push((tests[test].id.to_string(), planned));
            }
        }
        for test in (0..tests.len()).filter(is_due) {
            if let Some(count) = counts.get_mut(tests[test].id.function()) {
                *count += 1;
            }
        }

        let replaced = self.replaced(&new, &owners);
        let unskipped = self.unskipped(plan);
        let mut amended = plan.clone();
        for (&part, amendment) in &mut amendments {
            let own = plan.layout.parts[part].tests.iter();
            amendment.replaced = own
                .filter(|id| replaced.contains(id.as_str()))
                .cloned()
                .collect();
            amendment.unskipped.clone_from(&unskipped);
            amendment.counts.clone_from(&counts);
            amended.amend(part, amendment);
        }
        self.adopt_order_and_ties(&mut amended, &amendments, &costs);
        amended.doubts.extend(self.new_import_errors(plan, &owners));
        Checked {
            mismatches: self.parted_ties(plan, &costs),
            plan: amended,
            amendments,
        }
    }

    /// A narrowed plan lacks most tests on purpose. It means those that stand in for what it has and this machine lacks.
    fn keep_those_meant(&self, plan: &Plan, new: &mut Vec<usize>) {
        let gone = plan
            .tests
            .keys()
            .filter(|id| self.catalog.find(id).is_none());
        let functions: HashSet<_> = gone
            .map(|id| plan.test_id(id).function().to_owned())
            .collect();
        new.retain(|&test| {
            let id = self.selection.tests[test].id;
            functions.contains(id.function())
                || plan
                    .skipped_files
                    .iter()
                    .any(|file| id.is_covered_by(&file.id))
        });
    }

    /// A new test that is tied to others goes where they are.
    fn owners_of(&self, new: &[usize], owners: &Owners, costs: &Costs) -> Vec<(usize, Owner)> {
        let mut known: Vec<_> = self
            .selection
            .tests
            .iter()
            .map(|test| test.id.as_str())
            .zip(&costs.ties)
            .collect();
        known.retain(|(id, tie)| tie.is_some() && owners.by_id.contains_key(id));
        known.sort();
        let mut of_tie = HashMap::new();
        for (id, &tie) in known {
            of_tie.entry(tie).or_insert(owners.by_id[id]);
        }
        let owner = |&test: &usize| {
            let alone = owners.of_new(self.selection.tests[test].id);
            (
                test,
                if costs.ties[test].is_some() {
                    *of_tie.entry(costs.ties[test]).or_insert(alone)
                } else {
                    alone
                },
            )
        };
        new.iter().map(owner).collect()
    }

    /// The planned cases that are gone from a function which has at least as many new ones, as when ids hold the time.
    fn replaced<'o>(&self, new: &[usize], owners: &Owners<'o>) -> HashSet<&'o str> {
        let mut functions = HashMap::<&str, (usize, Vec<&str>)>::new();
        for &test in new {
            functions
                .entry(self.selection.tests[test].id.function())
                .or_default()
                .0 += 1;
        }
        for &id in owners.by_id.keys() {
            if let Some((_, gone)) =
                functions.get_mut(TestId::in_project(owners.config, id).function())
                && self.catalog.find(id).is_none()
            {
                gone.push(id);
            }
        }
        functions
            .into_values()
            .filter(|(new, gone)| *new >= gone.len())
            .flat_map(|(_, gone)| gone)
            .collect()
    }

    fn unskipped(&self, plan: &Plan) -> Vec<String> {
        let tests = &self.selection.tests;
        let has_tests = |name: &&String| {
            let is_entry = tests
                .iter()
                .flat_map(|test| &test.entries)
                .any(|entry| entry.text == **name);
            is_entry || tests.iter().any(|test| test.id.is_covered_by(name))
        };
        let still_skipped: HashSet<_> = self
            .selection
            .blocked
            .iter()
            .flat_map(|blocked| &blocked.by)
            .map(|(file, _)| file)
            .collect();
        let entries = plan.skipped.iter().map(|one| &one.id);
        let files = plan
            .skipped_files
            .iter()
            .map(|one| &one.id)
            .filter(|file| !still_skipped.contains(file));
        Vec::from_iter(BTreeSet::from_iter(
            entries.chain(files).filter(has_tests).cloned(),
        ))
    }

    fn adopt_order_and_ties(
        &self,
        plan: &mut Plan,
        amendments: &BTreeMap<usize, Amendment>,
        costs: &Costs,
    ) {
        let index_of: HashMap<_, _> = self
            .selection
            .tests
            .iter()
            .map(|test| test.id.as_str())
            .zip(0..)
            .collect();
        for &part in amendments.keys() {
            let ids = std::mem::take(&mut plan.layout.parts[part].tests);
            let (here, gone): (Vec<_>, Vec<_>) = ids
                .into_iter()
                .partition(|id| index_of.contains_key(id.as_str()));
            let mut tests: Vec<_> = here.iter().map(|id| index_of[id.as_str()]).collect();
            costs.order(&mut tests);
            for &test in &tests {
                let now = self.planned(test, None, costs);
                if let Some(planned) = plan.tests.get_mut(self.selection.tests[test].id.as_str()) {
                    planned.position = now.position;
                    planned.case = now.case;
                    planned.tie = now.tie;
                }
            }
            for id in &gone {
                // A case that is gone must not be taken for the one that has its place now.
                plan.tests
                    .entry(id.clone())
                    .and_modify(|planned| planned.case = None);
            }
            let ids = tests
                .into_iter()
                .map(|test| self.selection.tests[test].id.to_string());
            plan.layout.parts[part].tests = ids.chain(gone).collect();
        }
    }

    /// Files that fail to import only here. Where the plan has tests of such a file, those fail and say so themselves.
    fn new_import_errors(&self, plan: &Plan, owners: &Owners) -> Vec<String> {
        if !plan.unimportable.is_empty() || !plan.doubts.is_empty() {
            return Vec::new();
        }
        let waivers = self.waivers.for_stage(self.stage);
        let mut reasons = Vec::new();
        for blocked in &self.selection.blocked {
            for (file, one) in blocked
                .by
                .iter()
                .filter(|(_, one)| !one.skipped && !one.node.is_empty())
            {
                let is_planned = owners.by_id.keys().any(|id| name_covers(file, id));
                if !is_planned && blocked.excuse(file, &waivers).is_none() {
                    reasons.push(format!("cannot import {file}: {}", one.reason));
                }
            }
        }
        reasons
    }

    fn parted_ties(&self, plan: &Plan, costs: &Costs) -> Vec<String> {
        let parts = plan.layout.parts.iter();
        let part_of: HashMap<_, _> = parts
            .flat_map(|part| part.tests.iter().map(|id| (&**id, &part.name)))
            .collect();
        let mut first_of_tie = HashMap::new();
        let mut parted = BTreeMap::new();
        for (test, tie) in self.selection.tests.iter().zip(&costs.ties) {
            let (Some(tie), Some(part)) = (tie, part_of.get(test.id.as_str())) else {
                continue;
            };
            let (first, first_part) = *first_of_tie.entry(tie).or_insert((test.id, part));
            if first_part != part {
                let id = test.id;
                let message = format!(
                    "{first} and {id} must share a process here, but the plan parts them: plan again"
                );
                parted.entry(tie).or_insert(message);
            }
        }
        parted.into_values().collect()
    }
}
