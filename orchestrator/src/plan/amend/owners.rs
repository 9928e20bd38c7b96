//! The rule that decides which part runs a test that the plan lacks.

use std::collections::{BTreeMap, HashMap};

use crate::plan::costs::Costs;
use crate::plan::format::Plan;
use crate::plan::select::selection::SelectedIndex;
use crate::plan::stage::Planner;
use crate::plan::ties::Tie;
use crate::project::config::Config;
use crate::runners::test_id::TestId;

/// Who is responsible for a test.
#[derive(Clone, Copy)]
pub enum Owner {
    /// The part of this plan with this number.
    Part(usize),
    OtherSplit,
}

/// The owners of all tests that the plan knows, and of their functions and files.
pub struct Owners<'p> {
    by_id: BTreeMap<&'p str, Owner>,
    by_function: HashMap<String, Owner>,
    by_file: HashMap<String, Owner>,
    /// The owner of a new test whose file the plan does not know.
    fallback: Owner,
    /// Ids are parsed by the rules of the project file, which is the same on every machine. This
    /// machine's collection is not.
    config: &'p Config,
}

impl<'p> Owners<'p> {
    pub fn new(plan: &'p Plan, planner: &Planner<'p>) -> Self {
        let config = planner.catalog.config;
        let by_id = owners_by_id(plan);

        // The test with the smallest id decides for its function and file. All splits know the same
        // ids, but not in the same order.
        let mut by_function = HashMap::new();
        let mut by_file = HashMap::new();
        for (&id, &owner) in &by_id {
            let id = TestId::in_project(config, id);
            if id.file() != id.as_str() {
                by_function.entry(id.function().to_owned()).or_insert(owner);
                by_file.entry(id.file().to_owned()).or_insert(owner);
            }
        }

        let fallback = if planner.is_first_split() {
            Owner::Part(plan.first_busy_part())
        } else {
            Owner::OtherSplit
        };
        Self {
            by_id,
            by_function,
            by_file,
            fallback,
            config,
        }
    }

    pub fn knows(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    /// The ids of all tests that the plan knows, including those of other splits.
    pub fn known_ids(&self) -> impl Iterator<Item = &'p str> {
        self.by_id.keys().copied()
    }

    /// Returns each new test with its owner. A test that is tied to others goes where they go.
    pub fn assign(
        &self,
        new_tests: &[SelectedIndex],
        costs: &Costs,
    ) -> Vec<(SelectedIndex, Owner)> {
        let mut owner_of_tie = self.owners_of_known_ties(costs);
        let mut assigned = Vec::new();
        for &test in new_tests {
            let mut owner = self.owner_by_function_or_file(costs.tests[test].id);
            if let Some(tie) = costs.ties[test] {
                owner = *owner_of_tie.entry(tie).or_insert(owner);
            }
            assigned.push((test, owner));
        }
        assigned
    }

    /// A tie belongs to the owner of its known test with the smallest id.
    fn owners_of_known_ties(&self, costs: &Costs) -> HashMap<Tie, Owner> {
        let mut known_tied_tests = Vec::new();
        for (index, test) in costs.tests.iter_enumerated() {
            if let Some(tie) = costs.ties[index]
                && self.knows(test.id)
            {
                known_tied_tests.push((test.id.as_str(), tie));
            }
        }
        known_tied_tests.sort();
        let mut owner_of_tie = HashMap::new();
        for (id, tie) in known_tied_tests {
            owner_of_tie.entry(tie).or_insert(self.by_id[id]);
        }
        owner_of_tie
    }

    /// A new test goes with the known tests of its function, or else with those of its file.
    fn owner_by_function_or_file(&self, id: &str) -> Owner {
        let id = TestId::in_project(self.config, id);
        self.by_function
            .get(id.function())
            .or_else(|| self.by_file.get(id.file()))
            .copied()
            .unwrap_or(self.fallback)
    }
}

fn owners_by_id(plan: &Plan) -> BTreeMap<&str, Owner> {
    let mut owners = BTreeMap::new();
    for id in &plan.in_other_splits {
        owners.insert(id.as_str(), Owner::OtherSplit);
    }
    let first_busy_part = Owner::Part(plan.first_busy_part());
    for result in plan.waived_or_reused() {
        owners.insert(result.id.as_str(), first_busy_part);
    }
    for (number, part) in plan.partition.parts.iter().enumerate() {
        for id in &part.tests {
            owners.insert(id.as_str(), Owner::Part(number));
        }
    }
    owners
}
