//! All of a stage's entries against the tests that exist, and the waivers over both.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{Catalog, Unusable};
use super::resolve::Problem;
use crate::error::Diagnostic;
use crate::project::lists::entry::{Action, Entry};
use crate::project::lists::waivers::StageWaivers;
use crate::runners::test_id::TestId;

/// Past this many wrong entries the cause is a common one, and a search for each would only delay saying so.
pub const SUGGESTIONS: usize = 50;

#[derive(Default)]
pub struct Selection<'s> {
    /// In collected order, each once.
    pub tests: Vec<Selected<'s>>,
    pub blocked: Vec<Blocked<'s>>,
}

pub struct Selected<'s> {
    /// Its index in the catalog.
    pub index: usize,
    pub id: &'s TestId,
    pub suite: &'s str,
    exact: bool,
    /// The entries that select it, apart from lines that are nothing but its id.
    pub entries: Vec<&'s Entry>,
    /// It is selected by no entry, or by one without markers.
    plain: bool,
}

/// An entry that needs files which yield no tests. With no context, one such file.
pub struct Blocked<'s> {
    pub id: String,
    entry: Option<&'s Entry>,
    /// Each with its name under the suite's prefix.
    pub by: Vec<(String, &'s Unusable)>,
    /// The entry selects tests besides.
    pub has_tests: bool,
}

pub type Waived<'w> = (Action, Option<&'w str>);

impl<'s> Selection<'s> {
    /// Fails with every wrong entry at once.
    pub fn new(
        catalog: &'s Catalog,
        entries: Option<&'s [Entry]>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut errors = Vec::new();
        let selection = Self::leniently(catalog, entries, |entry, problem| {
            errors.push(catalog.explain(entry, &problem, errors.len() < SUGGESTIONS));
        });
        errors.extend(catalog.clashes());
        if errors.is_empty() {
            Ok(selection)
        } else {
            Err(errors)
        }
    }

    /// Selects what it can, and passes each wrong entry to `wrong`.
    pub fn leniently(
        catalog: &'s Catalog,
        entries: Option<&'s [Entry]>,
        mut wrong: impl FnMut(&'s Entry, Problem),
    ) -> Self {
        let selected = |index: usize, plain| {
            let test = &catalog.tests[index];
            let exact = catalog.config.suites[test.suite].exact;
            Selected {
                index,
                id: &test.id,
                suite: test.suite,
                exact,
                entries: Vec::new(),
                plain,
            }
        };
        let named = |(suite, one): (&str, &'s Unusable)| {
            (one.name(suite, &catalog.config.suites[suite].prefix), one)
        };
        let Some(entries) = entries else {
            let tests: Vec<_> = (0..catalog.tests.len())
                .map(|index| selected(index, true))
                .collect();
            let all = catalog
                .collections
                .iter()
                .flat_map(|(suite, found)| found.unusable.iter().map(|one| (&**suite, one)));
            let blocked = all.map(named).map(|(id, one)| Blocked {
                id: id.clone(),
                entry: None,
                by: vec![(id, one)],
                has_tests: !tests.is_empty(),
            });
            return Self {
                blocked: blocked.collect(),
                tests,
            };
        };
        let (mut tests, mut blocked, mut seen) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
        for entry in entries {
            let found = catalog.resolve(entry);
            if let Some(problem) = found.problem {
                wrong(entry, problem);
            }
            if !found.unusable.is_empty() && seen.insert(&entry.text) {
                let by = found.unusable.into_iter().map(named).collect();
                blocked.push(Blocked {
                    id: entry.text.clone(),
                    entry: Some(entry),
                    by,
                    has_tests: !found.tests.is_empty(),
                });
            }
            for index in found.tests {
                let test = tests.entry(index).or_insert_with(|| selected(index, false));
                if found.literal {
                    test.plain = true
                } else {
                    test.entries.push(entry)
                }
            }
        }
        Self {
            tests: tests.into_values().collect(),
            blocked,
        }
    }
}

impl<'s> Selected<'s> {
    /// The waiver of an entry holds for a test only if no other entry asks for that test without one.
    pub fn waiver(&self, waivers: &'s StageWaivers) -> Option<Waived<'s>> {
        // A folder's waiver does not cover a test: as in TensorRT-LLM, it waives only an entry.
        let own = if self.exact {
            waivers.for_first_of([self.id.as_str(), self.id.without_copy_number()])
        } else {
            waivers.for_first_of(self.id.covering_names())
        };
        if let Some(waiver) = own {
            return Some((waiver.action, waiver.reason.as_deref()));
        }
        let each: Option<Vec<_>> = self
            .entries
            .iter()
            .map(|entry| waiver_of(entry, waivers))
            .collect();
        each.filter(|_| !self.plain)?
            .into_iter()
            .min_by_key(|(action, _)| *action == Action::Skip)
    }
}

impl<'s> Blocked<'s> {
    /// The reason of the `SKIP` that makes this file's trouble no concern of the entry's.
    pub fn excuse(&self, file: &str, waivers: &'s StageWaivers) -> Option<Option<&'s str>> {
        let by_name = [&self.id, file]
            .into_iter()
            .filter_map(|name| waivers.for_first_of(TestId::guess(name).covering_names()));
        let mut all = by_name.map(|waiver| (waiver.action, waiver.reason.as_deref()));
        let skip = |(action, _): &Waived| *action == Action::Skip;
        let of_entry = self
            .entry
            .and_then(|entry| waiver_of(entry, waivers))
            .filter(skip);
        of_entry
            .or_else(|| all.find(skip))
            .map(|(_, reason)| reason)
    }
}

fn waiver_of<'w>(entry: &'w Entry, waivers: &'w StageWaivers) -> Option<Waived<'w>> {
    let listed = waivers
        .for_entry(&entry.text)
        .map(|waiver| (waiver.action, waiver.reason.as_deref()));
    listed.or(entry
        .waiver
        .as_ref()
        .map(|(action, reason)| (*action, reason.as_deref())))
}
