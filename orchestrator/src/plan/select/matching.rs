//! Finds a plan's tests among those that one worker has collected.

use std::cell::LazyCell;
use std::collections::HashMap;

use super::catalog::case_numbers;
use crate::plan::planned::Case;
use crate::runners::protocol::Select;
use crate::runners::runner::Runner;

/// The runner's name for a planned test, and the test's `case` in the plan.
pub type NameAndCase<'s> = (&'s str, Option<Case>);

/// The result of [`find_planned`].
pub struct FoundTests {
    /// The order that makes the worker keep the planned tests.
    pub select: Select,
    /// The indexes into `planned` of the tests that the worker lacks.
    pub missing: Vec<usize>,
}

/// Looks for the planned tests among the collected ones.
///
/// The id of a case may differ at each import, for example if it contains the time. Such a case is
/// found by its number within its function.
pub fn find_planned(
    runner: &dyn Runner,
    planned: &[NameAndCase],
    collected: &[String],
) -> FoundTests {
    let position_of_name: HashMap<_, _> = collected.iter().map(String::as_str).zip(0..).collect();
    let mut is_wanted = vec![false; collected.len()];
    let mut not_found_by_name = Vec::new();
    for (index, (name, _)) in planned.iter().enumerate() {
        match position_of_name.get(name) {
            Some(&position) => is_wanted[position] = true,
            None => not_found_by_name.push(index),
        }
    }

    let position_of_case = LazyCell::new(|| positions_by_case(runner, collected));
    let mut renamed = Vec::new();
    let mut missing = Vec::new();
    for index in not_found_by_name {
        let (name, case) = planned[index];
        if let Some(case) = case
            && let Some(&position) = position_of_case.get(&(runner.function(name), case))
            && !is_wanted[position]
        {
            is_wanted[position] = true;
            renamed.push((position, name.to_owned()));
        } else {
            missing.push(index);
        }
    }

    let unwanted = (0..collected.len())
        .filter(|&position| !is_wanted[position])
        .collect();
    FoundTests {
        select: Select { unwanted, renamed },
        missing,
    }
}

/// Maps the function and case number of each test with parameters to its index in `collected`.
fn positions_by_case<'c>(
    runner: &dyn Runner,
    collected: &'c [String],
) -> HashMap<(&'c str, Case), usize> {
    let mut positions = HashMap::new();
    for (position, case) in case_numbers(runner, collected).into_iter().enumerate() {
        if let Some(case) = case {
            let function = runner.function(&collected[position]);
            positions.insert((function, case), position);
        }
    }
    positions
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::registry::runner_of;

    #[test]
    fn a_case_is_found_by_its_number_only_if_its_function_has_as_many_as_before() {
        let collected = [
            "a.py::t[10:02]",
            "a.py::t[fixed]",
            "a.py::u[x]",
            "a.py::other",
        ]
        .map(String::from);
        let first_of_two = Case {
            number: 0,
            count: 2,
        };
        let planned = [
            ("a.py::t[10:01]", Some(first_of_two)),
            ("a.py::u[y]", Some(first_of_two)),
            ("a.py::gone", None),
        ];
        let FoundTests { select, missing } =
            find_planned(runner_of(&Default::default()), &planned, &collected);
        assert_eq!(select.unwanted, [1, 2, 3]);
        assert_eq!(select.renamed, [(0, "a.py::t[10:01]".to_owned())]);
        assert_eq!(missing, [1, 2]);
    }
}
