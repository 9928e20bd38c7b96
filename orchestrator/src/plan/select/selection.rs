//! The tests that all entries of a stage select together, and the waivers that apply to them.

use std::collections::{BTreeMap, BTreeSet};

use index_vec::{IndexVec, define_index_type};

use super::catalog::{Catalog, CatalogIndex, UncollectedPath};
use super::explain::Suggestions;
use super::resolve::Problem;
use crate::error::Diagnostic;
use crate::project::lists::entry::{Action, Entry};
use crate::project::lists::waivers::{StageWaivers, Waiver};
use crate::runners::test_id::{TestId, name_covers};

define_index_type! {
    /// An index into [`Selection::tests`]. Indexes compare in collected order.
    pub struct SelectedIndex = u32;
}

/// A value for each selected test.
pub type PerTest<T> = IndexVec<SelectedIndex, T>;

/// What a stage selects for all of its splits, before waivers and flags are applied.
#[derive(Default)]
pub struct Selection<'s> {
    /// The tests in collected order, without duplicates.
    pub tests: PerTest<Selected<'s>>,
    pub incomplete_entries: Vec<IncompleteEntry<'s>>,
}

/// One test of a selection.
pub struct Selected<'s> {
    pub catalog_index: CatalogIndex,
    pub id: &'s TestId,
    pub suite: &'s str,
    is_in_exact_suite: bool,
    /// The entries that select the test, except for those whose markers are really part of its id.
    pub entries: Vec<&'s Entry>,
    /// Whether the test is also selected in a way that `entries` does not show, and that therefore
    /// carries no waiver: by a stage without a list, or by a line whose markers are part of the id.
    is_selected_without_entry: bool,
}

/// An entry that may lack tests, because files that it needs failed to import or skipped
/// themselves. In a stage without a list, each such file stands in for an entry.
pub struct IncompleteEntry<'s> {
    /// The text of the entry, or the name of the file.
    pub id: String,
    entry: Option<&'s Entry>,
    /// The files that yielded no tests.
    pub uncollected: Vec<NeededFile<'s>>,
    /// Whether the entry selects tests from other files.
    pub has_tests: bool,
}

/// A file or folder that an entry needs, but that yielded no tests.
pub struct NeededFile<'s> {
    /// The name under which plans and reports show the file, with its suite's prefix.
    pub name: String,
    pub suite: &'s str,
    pub uncollected: &'s UncollectedPath,
}

/// The action and the reason of a waiver, whether it comes from the waivers file or from an entry.
#[derive(Clone, Copy)]
pub struct AppliedWaiver<'w> {
    pub action: Action,
    pub reason: Option<&'w str>,
}

impl<'s> Selection<'s> {
    /// Resolves the entries, or selects every test if there are none.
    ///
    /// Fails with the errors of all wrong entries and duplicate ids at once.
    pub fn new(
        catalog: &'s Catalog,
        entries: Option<&'s [Entry]>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut errors = Vec::new();
        let selection = Self::best_effort(catalog, entries, |entry, problem| {
            let suggestions = Suggestions::after(errors.len());
            errors.push(catalog.explain(entry, &problem, suggestions));
        });
        for duplicate in catalog.duplicate_ids() {
            errors.push(duplicate.error);
        }
        if errors.is_empty() {
            Ok(selection)
        } else {
            Err(errors)
        }
    }

    /// Selects as much as it can, and passes each wrong entry to `on_problem`.
    pub fn best_effort(
        catalog: &'s Catalog,
        entries: Option<&'s [Entry]>,
        on_problem: impl FnMut(&'s Entry, Problem),
    ) -> Self {
        match entries {
            Some(entries) => Self::of_entries(catalog, entries, on_problem),
            None => Self::of_everything(catalog),
        }
    }

    fn of_everything(catalog: &'s Catalog) -> Self {
        let mut selection = Self::default();
        for index in catalog.tests.indices() {
            selection.tests.push(Selected {
                is_selected_without_entry: true,
                ..Selected::new(catalog, index)
            });
        }
        for (suite, collection) in catalog.collections {
            for uncollected in &collection.uncollected {
                let file = NeededFile::new(catalog, suite, uncollected);
                selection.incomplete_entries.push(IncompleteEntry {
                    id: file.name.clone(),
                    entry: None,
                    uncollected: vec![file],
                    has_tests: !selection.tests.is_empty(),
                });
            }
        }
        selection
    }

    fn of_entries(
        catalog: &'s Catalog,
        entries: &'s [Entry],
        mut on_problem: impl FnMut(&'s Entry, Problem),
    ) -> Self {
        let mut tests = BTreeMap::new();
        let mut incomplete = Vec::new();
        let mut incomplete_texts = BTreeSet::new();
        for entry in entries {
            let resolution = catalog.resolve(entry);
            if let Some(problem) = resolution.problem {
                on_problem(entry, problem);
            }
            if !resolution.uncollected.is_empty() && incomplete_texts.insert(&entry.text) {
                let files = resolution
                    .uncollected
                    .into_iter()
                    .map(|(suite, file)| NeededFile::new(catalog, suite, file));
                incomplete.push(IncompleteEntry {
                    id: entry.text.clone(),
                    entry: Some(entry),
                    uncollected: files.collect(),
                    has_tests: !resolution.tests.is_empty(),
                });
            }
            for index in resolution.tests {
                let test = tests
                    .entry(index)
                    .or_insert_with(|| Selected::new(catalog, index));
                if resolution.markers_are_part_of_id {
                    test.is_selected_without_entry = true;
                } else {
                    test.entries.push(entry);
                }
            }
        }
        Self {
            tests: tests.into_values().collect(),
            incomplete_entries: incomplete,
        }
    }
}

impl<'s> Selected<'s> {
    fn new(catalog: &'s Catalog, catalog_index: CatalogIndex) -> Self {
        let test = &catalog.tests[catalog_index];
        Self {
            catalog_index,
            id: &test.id,
            suite: test.suite,
            is_in_exact_suite: catalog.config.suites[test.suite].exact,
            entries: Vec::new(),
            is_selected_without_entry: false,
        }
    }

    /// The waiver that applies to the test. One that names the test wins over those of its entries.
    pub fn waiver(&self, waivers: &'s StageWaivers) -> Option<AppliedWaiver<'s>> {
        self.waiver_by_name(waivers)
            .or_else(|| self.waiver_of_all_entries(waivers))
    }

    /// Whether one of these waivers names the test, something around it, or one of its entries.
    pub fn is_named_by(&self, waivers: &'s StageWaivers) -> bool {
        let mut entries = self.entries.iter();
        self.waiver_by_name(waivers).is_some()
            || entries.any(|entry| waivers.for_entry(&entry.text).is_some())
    }

    /// Whether a `SKIP` waiver keeps the test from running.
    pub fn is_skipped(&self, waivers: &'s StageWaivers) -> bool {
        self.waiver(waivers).is_some_and(is_skip)
    }

    /// A waiver that names a folder does not count here. As in TensorRT-LLM, such a waiver applies
    /// only to an entry with the same text.
    fn waiver_by_name(&self, waivers: &'s StageWaivers) -> Option<AppliedWaiver<'s>> {
        let waiver = if self.is_in_exact_suite {
            waivers.for_first_of([self.id.as_str(), self.id.without_copy_number()])
        } else {
            waivers.for_first_of(self.id.covering_names())
        };
        waiver.map(applied)
    }

    /// An entry's waiver applies only if nothing else selects the test without a waiver. Among the
    /// entries' waivers, one that lets the test run wins over a `SKIP`.
    fn waiver_of_all_entries(&self, waivers: &'s StageWaivers) -> Option<AppliedWaiver<'s>> {
        if self.is_selected_without_entry {
            return None;
        }
        let mut entry_waivers = Vec::new();
        for entry in &self.entries {
            entry_waivers.push(waiver_of_entry(entry, waivers)?);
        }
        entry_waivers
            .into_iter()
            .min_by_key(|&waiver| is_skip(waiver))
    }
}

impl<'s> NeededFile<'s> {
    fn new(catalog: &Catalog, suite: &'s str, uncollected: &'s UncollectedPath) -> Self {
        let name = uncollected.name(suite, &catalog.config.suites[suite].prefix);
        Self {
            name,
            suite,
            uncollected,
        }
    }

    /// The message for a failed import.
    pub fn import_error(&self) -> String {
        format!("cannot import {}: {}", self.name, self.uncollected.reason)
    }

    /// Whether something with this name could be inside the file.
    pub fn could_contain(&self, name: &str) -> bool {
        self.uncollected.is_whole_suite() || name_covers(&self.name, name)
    }
}

impl<'s> IncompleteEntry<'s> {
    /// The `SKIP` waiver, on the entry or on the file, under which it does not matter that the file
    /// yielded no tests.
    pub fn skip_waiver(&self, file: &str, waivers: &'s StageWaivers) -> Option<AppliedWaiver<'s>> {
        if let Some(entry) = self.entry
            && let Some(waiver) = waiver_of_entry(entry, waivers)
            && is_skip(waiver)
        {
            return Some(waiver);
        }
        [&self.id, file]
            .into_iter()
            .filter_map(|name| waivers.for_first_of(TestId::guess(name).covering_names()))
            .map(applied)
            .find(|&waiver| is_skip(waiver))
    }
}

/// The waiver of exactly this entry. The waivers file wins over a marker on the entry's own line.
pub fn waiver_of_entry<'w>(
    entry: &'w Entry,
    waivers: &'w StageWaivers,
) -> Option<AppliedWaiver<'w>> {
    if let Some(waiver) = waivers.for_entry(&entry.text) {
        return Some(applied(waiver));
    }
    let inline = entry.waiver.as_ref()?;
    Some(AppliedWaiver {
        action: inline.action,
        reason: inline.reason.as_deref(),
    })
}

fn applied(waiver: &Waiver) -> AppliedWaiver<'_> {
    AppliedWaiver {
        action: waiver.action,
        reason: waiver.reason.as_deref(),
    }
}

fn is_skip(waiver: AppliedWaiver) -> bool {
    waiver.action == Action::Skip
}
