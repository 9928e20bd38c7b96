//! The steps of checking a plan: amend its parts, put their tests in this machine's order, and find
//! the differences that an amendment cannot repair.

use std::collections::{BTreeMap, HashMap};

use super::amendments::Comparison;
use crate::plan::format::Plan;
use crate::plan::order::sort_into_run_order;
use crate::plan::planned::Amendment;
use crate::plan::select::selection::SelectedIndex;
use crate::plan::stage::Planner;
use crate::runners::test_id::name_covers;

/// The result of checking a plan against this machine.
pub struct CheckedPlan {
    /// The plan with the amendments applied, and with this machine's order and ties.
    pub plan: Plan,
    /// By part number, how each part that runs here departs from the plan, because this machine
    /// collects other tests.
    pub amendments: BTreeMap<usize, Amendment>,
    /// The reasons why the plan cannot give a correct result on this machine.
    pub mismatches: Vec<String>,
}

impl Planner<'_> {
    /// Checks a plan against this planner's selection. `parts` are the parts that run here.
    pub fn check(&self, plan: &Plan, parts: &[usize]) -> CheckedPlan {
        let comparison = Comparison::new(self, plan);
        let amendments = comparison.amendments(parts);

        let mut amended = plan.clone();
        for (&part, amendment) in &amendments {
            amended.amend(part, amendment);
        }
        let index_of_id: HashMap<_, _> = self
            .selection
            .tests
            .iter_enumerated()
            .map(|(index, test)| (test.id.as_str(), index))
            .collect();
        for &part in amendments.keys() {
            comparison.use_local_order_and_ties(&mut amended, part, &index_of_id);
        }
        amended.import_faults.extend(comparison.new_import_errors());

        CheckedPlan {
            plan: amended,
            amendments,
            mismatches: comparison.separated_ties(),
        }
    }
}

impl Comparison<'_> {
    /// Sorts a part's tests and updates their positions and ties from this machine's collection.
    /// Tests that this machine does not select go last.
    fn use_local_order_and_ties(
        &self,
        amended: &mut Plan,
        part: usize,
        index_of_id: &HashMap<&str, SelectedIndex>,
    ) {
        let mut local_tests = Vec::new();
        let mut missing_ids = Vec::new();
        for id in std::mem::take(&mut amended.partition.parts[part].tests) {
            match index_of_id.get(id.as_str()) {
                Some(&test) => local_tests.push(test),
                None => missing_ids.push(id),
            }
        }
        sort_into_run_order(&mut local_tests, &self.costs, &Default::default());

        let mut ids = Vec::new();
        for test in local_tests {
            let id = self.planner.id(test);
            if let Some(planned) = amended.tests.get_mut(id.as_str()) {
                let local = self.planner.planned_test(test, None, &self.costs);
                planned.position = local.position;
                planned.case = local.case;
                planned.tie = local.tie;
            }
            ids.push(id.to_string());
        }
        for id in missing_ids {
            // A missing case must not be mistaken for the case that now has its number.
            if let Some(planned) = amended.tests.get_mut(&id) {
                planned.case = None;
            }
            ids.push(id);
        }
        amended.partition.parts[part].tests = ids;
    }

    /// The messages for files that fail to import only on this machine.
    ///
    /// A file is left out if the plan has tests of it, because those tests fail with that error.
    fn new_import_errors(&self) -> Vec<String> {
        if self.plan.has_import_errors() {
            return Vec::new();
        }
        let mut messages = Vec::new();
        for entry in &self.planner.selection.incomplete_entries {
            for file in &entry.uncollected {
                if file.uncollected.skipped || file.uncollected.is_whole_suite() {
                    continue;
                }
                let has_known_tests = self
                    .owners
                    .known_ids()
                    .any(|id| name_covers(&file.name, id));
                if !has_known_tests && entry.skip_waiver(&file.name, &self.waivers).is_none() {
                    messages.push(file.import_error());
                }
            }
        }
        messages
    }

    /// Returns a message for each of this machine's ties whose tests the plan has in several parts.
    fn separated_ties(&self) -> Vec<String> {
        let mut part_of_id = HashMap::new();
        for part in &self.plan.partition.parts {
            for id in &part.tests {
                part_of_id.insert(id.as_str(), &part.name);
            }
        }

        let mut first_of_tie = HashMap::new();
        let mut message_of_tie = BTreeMap::new();
        for (index, test) in self.planner.selection.tests.iter_enumerated() {
            let id = test.id;
            let Some(tie) = self.costs.ties[index] else {
                continue;
            };
            let Some(&part) = part_of_id.get(id.as_str()) else {
                continue;
            };
            let (first_id, first_part) = *first_of_tie.entry(tie).or_insert((id, part));
            if first_part != part {
                message_of_tie.entry(tie).or_insert(format!(
                    "{first_id} and {id} must share a process here, \
                     but the plan parts them: plan again"
                ));
            }
        }
        message_of_tie.into_values().collect()
    }
}
