//! Finds the ties among the selected tests: the sets of tests that must share a process.

use std::collections::HashMap;

use index_vec::{IndexVec, index_vec};

use super::select::catalog::{Catalog, CatalogIndex};
use super::select::selection::{PerTest, Selected, SelectedIndex};
use crate::project::config::KeepTogether;

/// A tie is identified by the index of its first test.
pub type Tie = SelectedIndex;

/// Returns the tie of each test, or `None` for a test that is tied to no other selected test.
pub fn find_ties(catalog: &Catalog, tests: &PerTest<Selected>) -> PerTest<Option<Tie>> {
    let mut sets = DisjointSets::new(catalog);
    join_ties_reported_by_runners(catalog, &mut sets);
    join_tests_kept_together(catalog, tests, &mut sets);

    let mut ties: PerTest<Option<Tie>> = index_vec![None; tests.len()];
    let mut first_of_set: IndexVec<CatalogIndex, Option<SelectedIndex>> =
        index_vec![None; catalog.tests.len()];
    for (index, test) in tests.iter_enumerated() {
        let root = sets.root(test.catalog_index);
        let first = *first_of_set[root].get_or_insert(index);
        if first != index {
            ties[first] = Some(first);
            ties[index] = Some(first);
        }
    }
    ties
}

fn join_ties_reported_by_runners(catalog: &Catalog, sets: &mut DisjointSets) {
    // A runner reports positions in its own collection, which count from the suite's first test.
    let first_tests = catalog
        .tests
        .iter_enumerated()
        .filter(|(_, test)| test.position == 0);
    for (suite_start, test) in first_tests {
        for positions in &catalog.collections[test.suite].collected.ties {
            for pair in positions.windows(2) {
                sets.join(suite_start + pair[0], suite_start + pair[1]);
            }
        }
    }
}

/// Joins the tests of each file, class or suite, as their suite's `keep_together` demands.
fn join_tests_kept_together(catalog: &Catalog, tests: &PerTest<Selected>, sets: &mut DisjointSets) {
    let mut first_of_scope = HashMap::new();
    for test in tests {
        let scope = match catalog.config.suites[test.suite].keep_together {
            Some(KeepTogether::File) => Some(test.id.file()),
            Some(KeepTogether::Class) => test.id.class(),
            Some(KeepTogether::Suite) => Some(""),
            None => None,
        };
        if let Some(scope) = scope {
            let first = *first_of_scope
                .entry((test.suite, scope))
                .or_insert(test.catalog_index);
            sets.join(first, test.catalog_index);
        }
    }
}

/// A union-find structure over the tests of a catalog.
struct DisjointSets {
    /// The root of a set is its own parent.
    parents: IndexVec<CatalogIndex, CatalogIndex>,
}

impl DisjointSets {
    fn new(catalog: &Catalog) -> Self {
        Self {
            parents: catalog.tests.indices().collect(),
        }
    }

    fn root(&mut self, mut test: CatalogIndex) -> CatalogIndex {
        while self.parents[test] != test {
            // Skipping every other ancestor (path halving) keeps later searches short.
            let grandparent = self.parents[self.parents[test]];
            self.parents[test] = grandparent;
            test = grandparent;
        }
        test
    }

    fn join(&mut self, a: CatalogIndex, b: CatalogIndex) {
        let root_of_b = self.root(b);
        self.parents[root_of_b] = self.root(a);
    }
}
