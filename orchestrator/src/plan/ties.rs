//! Which of the selected tests must share a process.

use std::collections::HashMap;

use super::select::catalog::Catalog;
use super::select::selection::Selected;
use crate::project::config::KeepTogether;

/// For each test, the index of the first of those that it is tied to; `None` if it is tied to no other selected test.
pub fn ties(catalog: &Catalog, tests: &[Selected]) -> Vec<Option<usize>> {
    let mut sets = DisjointSets::new(catalog.tests.len());
    for (index, found) in catalog
        .tests
        .iter()
        .enumerate()
        .filter(|(_, found)| found.position == 0)
    {
        for tie in &catalog.collections[found.suite].collected.ties {
            for pair in tie.windows(2) {
                sets.join(index + pair[0], index + pair[1]);
            }
        }
    }
    let mut first_of_group = HashMap::new();
    for test in tests {
        let group = match catalog.config.suites[test.suite].keep_together {
            Some(KeepTogether::File) => Some(test.id.file()),
            Some(KeepTogether::Class) => test.id.class(),
            None => None,
        };
        if let Some(group) = group {
            sets.join(
                *first_of_group
                    .entry((test.suite, group))
                    .or_insert(test.index),
                test.index,
            );
        }
    }

    let mut ties = vec![None; tests.len()];
    let mut first_of_set = vec![None; catalog.tests.len()];
    for (index, test) in tests.iter().enumerate() {
        let first = *first_of_set[sets.root(test.index)].get_or_insert(index);
        if first != index {
            ties[first] = Some(first);
            ties[index] = Some(first);
        }
    }
    ties
}

/// Each element's parent; a root is its own.
struct DisjointSets(Vec<usize>);

impl DisjointSets {
    fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    fn root(&mut self, mut element: usize) -> usize {
        while self.0[element] != element {
            self.0[element] = self.0[self.0[element]];
            element = self.0[element];
        }
        element
    }

    fn join(&mut self, a: usize, b: usize) {
        let root = self.root(b);
        self.0[root] = self.root(a);
    }
}
