//! Finds a plan's tests among those that one worker has collected.

use std::cell::LazyCell;
use std::collections::HashMap;

use super::catalog::cases;
use crate::runners::protocol::Select;
use crate::runners::runner::Runner;

/// A planned test by its runner's name for it, with its `case` in the plan.
pub type Sought<'s> = (&'s str, Option<(u32, u32)>);

/// What the worker is to select, and the indexes into `sought` of the tests that it does not have.
///
/// A case whose id differs at each import, as one that holds the time does, is found by its place in its function.
pub fn find_planned(
    runner: &dyn Runner,
    sought: &[Sought],
    collected: &[String],
) -> (Select, Vec<usize>) {
    let place_of: HashMap<_, _> = collected.iter().map(String::as_str).zip(0..).collect();
    let place_of_case = LazyCell::new(|| {
        let keys = collected
            .iter()
            .zip(cases(runner, collected))
            .map(|(id, case)| (runner.function(id), case));
        keys.zip(0..).collect::<HashMap<_, usize>>()
    });
    let mut is_wanted = vec![false; collected.len()];
    let mut not_by_name = Vec::new();
    for (index, (name, _)) in sought.iter().enumerate() {
        match place_of.get(name) {
            Some(&place) => is_wanted[place] = true,
            None => not_by_name.push(index),
        }
    }
    let mut renamed = Vec::new();
    let mut missing = Vec::new();
    for index in not_by_name {
        let (name, case) = sought[index];
        match case.and_then(|_| place_of_case.get(&(runner.function(name), case))) {
            Some(&place) if !is_wanted[place] => {
                is_wanted[place] = true;
                renamed.push((place, name.to_owned()));
            }
            _ => missing.push(index),
        }
    }
    let unwanted = (0..collected.len())
        .filter(|&place| !is_wanted[place])
        .collect();
    (Select { unwanted, renamed }, missing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::registry::runner_of;

    #[test]
    fn a_case_is_found_by_its_place_only_if_its_function_has_as_many_as_before() {
        let collected = [
            "a.py::t[10:02]",
            "a.py::t[fixed]",
            "a.py::u[x]",
            "a.py::other",
        ]
        .map(String::from);
        let sought = [
            ("a.py::t[10:01]", Some((0, 2))),
            ("a.py::u[y]", Some((0, 2))),
            ("a.py::gone", None),
        ];
        let select = Select {
            unwanted: vec![1, 2, 3],
            renamed: vec![(0, "a.py::t[10:01]".into())],
        };
        assert_eq!(
            find_planned(runner_of(&Default::default()), &sought, &collected),
            (select, vec![1, 2])
        );
    }
}
