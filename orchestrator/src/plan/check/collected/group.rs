//! Holds the collections of a group of stages that collect the same tests.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::plan::check::input::StageWithEntries;
use crate::plan::select::catalog::{Catalog, Collection};
use crate::project::config::{Config, Suite};
use crate::project::python::sources::SuitePath;
use crate::runners::test_id::TestId;

/// One collection for each suite, by the suite's name.
pub type Collections = BTreeMap<String, Collection>;

/// A group of stages whose runners get the same arguments and environment, and what they collected.
pub struct CollectedGroup<'s> {
    pub stages: Vec<&'s StageWithEntries>,
    /// The collections of the paths that entries name, as a run would make them.
    pub listed: Collections,
    /// The collections of whole suites. This is empty if no check needs them.
    pub whole: Collections,
    /// A repetition of `listed`, which shows whether ids are stable. It has only the suites for
    /// which `whole` does not already confirm the ids.
    pub listed_again: Collections,
    /// A repetition of `whole`, likewise. It is made only if one of the stages takes every test.
    pub whole_again: Collections,
}

impl CollectedGroup<'_> {
    /// Returns the collections in `listed` and `whole`, each with its suite's name.
    pub fn collections(&self) -> impl Iterator<Item = (&String, &Collection)> {
        self.listed.iter().chain(&self.whole)
    }

    pub fn has_stage_without_context(&self) -> bool {
        self.stages.iter().any(|stage| stage.takes_all_tests())
    }
}

/// A group's collections, indexed by test id.
pub struct GroupCatalogs<'g> {
    pub collected: &'g CollectedGroup<'g>,
    pub listed: Catalog<'g>,
    pub whole: Catalog<'g>,
}

impl<'g> GroupCatalogs<'g> {
    pub fn new(config: &'g Config, collected: &'g CollectedGroup) -> Self {
        Self {
            collected,
            listed: Catalog::new(config, &collected.listed),
            whole: Catalog::new(config, &collected.whole),
        }
    }

    /// The catalog from which a run of this stage would select.
    pub fn catalog_for(&self, stage: &StageWithEntries) -> &Catalog<'g> {
        if stage.takes_all_tests() {
            &self.whole
        } else {
            &self.listed
        }
    }
}

/// Returns the Python files in which tests were collected.
pub fn python_files(groups: &[CollectedGroup]) -> BTreeSet<SuitePath> {
    let mut files = BTreeSet::new();
    for (suite_name, collection) in groups.iter().flat_map(|group| group.collections()) {
        for file in names_by_file(collection).into_keys() {
            if collection.runner().names_are_paths() && file.ends_with(".py") {
                files.insert(SuitePath::new(suite_name, file));
            }
        }
    }
    files
}

/// Returns the bare names of the collected functions and of their classes.
pub fn function_and_class_names<'g>(groups: &'g [CollectedGroup]) -> HashSet<&'g str> {
    let mut names = HashSet::new();
    for (_, collection) in groups.iter().flat_map(|group| group.collections()) {
        for test_name in &collection.collected.tests {
            let function = collection.runner().function(test_name);
            names.extend(function.split("::"));
        }
    }
    names
}

/// Groups the names of a collection's tests by their file.
pub fn names_by_file(collection: &Collection) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut files: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for test_name in &collection.collected.tests {
        let file = collection.runner().file(test_name);
        files.entry(file).or_default().insert(test_name);
    }
    files
}

/// Returns the ids of all tests that a collection shows to exist, including those that the
/// suite's own arguments deselect.
pub fn existing_ids(suite: &Suite, collection: &Collection) -> impl Iterator<Item = TestId> {
    let collected = &collection.collected;
    let names = collected.tests.iter().chain(&collected.deselected);
    names.map(|name| TestId::new(suite, name))
}
