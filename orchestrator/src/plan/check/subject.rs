//! What is being checked: the stages with their entries, the entries of no stage, and the waivers.

use std::collections::{BTreeMap, HashSet};

use crate::error::Location;
use crate::project::config::Config;
use crate::project::config::stage::Stage;
use crate::project::lists::condition::Absent;
use crate::project::lists::entry::Entry;
use crate::project::lists::test_db::{Lists, select};
use crate::project::lists::waivers::{Waiver, Waivers};

pub struct Subject<'s> {
    pub config: &'s Config,
    pub lists: &'s Lists,
    pub waivers: &'s Waivers,
    pub stages: Vec<Staged>,
    /// Entries that no stage selects.
    pub unreached: Vec<Entry>,
    /// The whole project is in view, not just one stage.
    pub complete: bool,
    pub suites: BTreeMap<String, SuitePlace>,
}

pub struct SuitePlace {
    /// Its line in the project file.
    pub location: Location,
    /// Its root as messages show it: empty, or with a `/` at the end.
    pub root: String,
}

pub struct Staged {
    pub stage: Stage,
    pub location: Location,
    /// `None` takes every test.
    pub entries: Option<Vec<Entry>>,
}

impl Staged {
    /// A context that does not exist has no entries.
    pub fn new(stage: Stage, location: Location, lists: &Lists) -> Self {
        let entries = stage.config.context.as_ref().map(|name| {
            let blocks = lists
                .contexts
                .get(name)
                .into_iter()
                .flat_map(|context| &context.blocks);
            let chosen = select(
                blocks,
                &stage.facts(),
                Absent::Passes,
                Some(&stage.scopes_of_all_splits()),
            );
            chosen.into_iter().cloned().collect()
        });
        Self {
            stage,
            location,
            entries,
        }
    }
}

/// The entries of the lists that none of these stages selects.
pub fn unreached(lists: &Lists, stages: &[Staged]) -> Vec<Entry> {
    let selected = stages.iter().flat_map(|one| one.entries.iter().flatten());
    let reached: HashSet<_> = selected
        .map(|entry| (&entry.location.file, &entry.raw))
        .collect();
    all_entries(lists)
        .filter(|entry| !reached.contains(&(&entry.location.file, &entry.raw)))
        .cloned()
        .collect()
}

pub fn all_entries(lists: &Lists) -> impl Iterator<Item = &Entry> {
    lists
        .contexts
        .values()
        .flat_map(|context| &context.blocks)
        .flat_map(|block| &block.entries)
}

/// Gathers the stages that collect the same tests, as their runners get the same arguments and variables.
pub fn collecting_alike<'s>(
    config: &Config,
    stages: impl IntoIterator<Item = &'s Staged>,
) -> Vec<Vec<&'s Staged>> {
    let mut groups = indexmap::IndexMap::<_, Vec<_>>::new();
    for one in stages {
        let own = &one.stage.config;
        let of_suites = config
            .suites
            .values()
            .flat_map(|suite| suite.args.iter().chain(suite.env.values()));
        let of_stage = own
            .args
            .iter()
            .chain(own.suite_args.values().flatten())
            .chain(own.env.values());
        let names_gpu = of_suites.chain(of_stage).any(|word| word.contains("{gpu}"));
        let key = (own.given(), own.gpu.as_ref().filter(|_| names_gpu));
        groups.entry(key).or_default().push(one);
    }
    groups.into_values().collect()
}

impl Subject<'_> {
    /// Each line once.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let mut seen = HashSet::new();
        let all = self
            .stages
            .iter()
            .flat_map(|one| one.entries.iter().flatten())
            .chain(&self.unreached);
        all.filter(move |&entry| {
            seen.insert((&entry.location.file, entry.location.line, &entry.raw))
        })
    }

    pub fn waivers(&self) -> impl Iterator<Item = &Waiver> {
        let scopes: Vec<_> = self
            .stages
            .iter()
            .flat_map(|one| one.stage.scopes_of_all_splits())
            .collect();
        let applies = move |waiver: &&Waiver| {
            waiver
                .scope
                .as_ref()
                .is_none_or(|scope| scopes.contains(scope))
        };
        self.waivers
            .all
            .iter()
            .filter(move |waiver| self.complete || applies(waiver))
    }

    /// The waivers that name no entry, and so must name tests.
    pub fn waivers_of_tests(&self) -> impl Iterator<Item = &Waiver> {
        let listed: HashSet<_> = all_entries(self.lists).map(|entry| &entry.text).collect();
        self.waivers()
            .filter(move |waiver| !listed.contains(&waiver.name))
    }

    /// A line of a suite's file; for "", the suite's own line.
    pub fn place(&self, suite: &str, path: &str, line: u32) -> Location {
        let SuitePlace { location, root } = &self.suites[suite];
        match path {
            "" => location.clone(),
            _ => Location {
                file: format!("{root}{path}").into(),
                line,
                text: String::new(),
            },
        }
    }
}
