//! Divides the selected tests among the splits of a stage.
//!
//! Each split makes its plan separately, so all of them must arrive at the same division.

use index_vec::index_vec;

use super::planner::Planner;
use crate::error::Diagnostic;
use crate::plan::costs::Costs;
use crate::plan::select::selection::{PerTest, SelectedIndex};
use crate::project::config::stage::Stage;

/// The selected tests, divided by whether the split that is being planned has them.
pub struct SplitTests {
    pub this_split: Vec<SelectedIndex>,
    pub other_splits: Vec<SelectedIndex>,
}

impl Planner<'_> {
    /// If the whole stage is being planned, all tests count as those of this split.
    pub(super) fn divide_among_splits(&self, costs: &Costs) -> Result<SplitTests, Diagnostic> {
        let all_tests: Vec<_> = self.selection.tests.indices().collect();
        let Some(this_number) = self.stage.split else {
            return Ok(SplitTests {
                this_split: all_tests,
                other_splits: Vec::new(),
            });
        };
        let mut split_numbers = self.balance_splits(costs);

        // New tests or durations can move a test to another split. `--failed` must still run all
        // tests that were red in this split, so the split takes them back.
        if self.narrowing.earlier_stage.as_ref() == Some(&self.stage.name) {
            for test in self.narrow(&all_tests, costs)? {
                split_numbers[test] = this_number;
            }
        }

        let (this_split, other_splits) = all_tests
            .into_iter()
            .partition(|&test| split_numbers[test] == this_number);
        Ok(SplitTests {
            this_split,
            other_splits,
        })
    }

    /// Returns the number of each test's split, counting from 1.
    ///
    /// The result must be equal in all splits, so it ignores the flags and any waiver that applies
    /// to only one split. Skipped tests take no time, and go to the first split to be reported.
    fn balance_splits(&self, costs: &Costs) -> PerTest<u32> {
        let tests = &self.selection.tests;
        let mut split_numbers: PerTest<u32> = index_vec![1; tests.len()];
        let split_count = self.stage.config.splits;
        if split_count <= 1 {
            return split_numbers;
        }

        let whole_stage = Stage {
            name: self.stage.base.clone(),
            split: None,
            ..self.stage.clone()
        };
        let waivers = self.waivers.for_stage(&whole_stage);
        let tests_to_run: Vec<_> = tests
            .indices()
            .filter(|&test| !tests[test].is_skipped(&waivers))
            .collect();
        let work = costs.workload(&tests_to_run);
        let balanced = work.workload.balance(split_count as usize);
        for (number, items) in (1..).zip(&balanced.parts) {
            for test in work.tests_of(items) {
                split_numbers[test] = number;
            }
        }
        split_numbers
    }
}
