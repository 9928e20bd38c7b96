//! What each selected test costs, in the balancer's terms, and the order of a part.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::balance::Item;
use super::estimate::{Estimate, estimate};
use super::needs::{Need, Requirement, server_group, share_within_ties};
use super::select::catalog::Catalog;
use super::select::selection::Selected;
use super::ties::ties;
use crate::project::config::Config;
use crate::project::config::stage::Stage;
use crate::project::durations::Durations;

/// A change of need means a new worker. Nothing records what that costs, and this much keeps needs together.
const NEW_WORKER_S: f64 = 1.0;

/// Its vectors run parallel to the selected tests.
pub struct Costs<'c> {
    tests: &'c [Selected<'c>],
    config: &'c Config,
    durations: &'c Durations,
    pub estimates: Vec<Estimate>,
    /// The first of the tests that each is tied to.
    pub ties: Vec<Option<usize>>,
    requirements: Vec<Requirement>,
}

/// What the balancer shares out: one item for each test, or for each tie of tests.
pub struct Units {
    pub items: Vec<Item>,
    /// The set-up of the groups that the items refer to.
    pub setup: Vec<f64>,
    /// The tests of each item.
    pub members: Vec<Vec<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Group<'g> {
    Named(String),
    Need(&'g Need),
    /// An isolated test shares nothing.
    Own(usize),
}

impl<'c> Costs<'c> {
    pub fn new(
        catalog: &'c Catalog,
        stage: &Stage,
        tests: &'c [Selected],
        durations: &'c Durations,
    ) -> Self {
        let config = catalog.config;
        let mut estimates = estimate(
            &tests.iter().map(|test| test.id).collect::<Vec<_>>(),
            durations,
        );
        for (index, seconds) in shares_of_entries(tests, durations) {
            estimates[index] = Estimate {
                seconds,
                recorded: true,
            };
        }
        let requirement = |test: &Selected| {
            let isolated = test.entries.iter().any(|entry| entry.isolation);
            Requirement::of(config, stage, test.suite, test.id, isolated)
        };
        let mut requirements: Vec<_> = tests.iter().map(requirement).collect();
        let ties = ties(catalog, tests);
        share_within_ties(&mut requirements, &ties);
        Self {
            tests,
            config,
            durations,
            estimates,
            ties,
            requirements,
        }
    }

    pub fn is_isolated(&self, test: usize) -> bool {
        self.requirements[test].isolated
    }

    fn need(&self, test: usize) -> &Need {
        &self.requirements[test].need
    }

    /// The test's groups, its file first, each with its recorded set-up.
    pub fn groups(&self, test: usize) -> impl Iterator<Item = (String, f64)> {
        let id = self.tests[test].id;
        let servers = self.requirements[test]
            .servers
            .iter()
            .filter_map(|&index| self.config.servers.get_index(index));
        let own = id.setup_groups().map(str::to_owned);
        own.chain(servers.map(|(name, _)| server_group(name)))
            .map(|name| {
                let seconds = self.durations.setup.get(&name).copied().unwrap_or(0.0);
                (name, seconds)
            })
    }

    pub fn units(&self, tests: &[usize]) -> Units {
        let mut members: Vec<Vec<usize>> = Vec::new();
        let mut unit_of_tie = HashMap::new();
        for &test in tests {
            let unit = self.ties[test].map_or(members.len(), |tie| {
                *unit_of_tie.entry(tie).or_insert(members.len())
            });
            match members.get_mut(unit) {
                Some(unit) => unit.push(test),
                None => members.push(vec![test]),
            }
        }

        let mut known = IndexSet::new();
        let mut setup = Vec::new();
        let mut number = |(group, seconds)| {
            let (index, new) = known.insert_full(group);
            setup.extend(new.then_some(seconds));
            index as u32
        };
        let mixed = tests
            .iter()
            .any(|&test| self.need(test) != self.need(tests[0]));
        let item = |unit: &Vec<usize>| {
            let first = unit[0];
            let mut seconds: f64 = unit.iter().map(|&test| self.estimates[test].seconds).sum();
            let named: IndexMap<_, _> = unit.iter().flat_map(|&test| self.groups(test)).collect();
            let mut groups: Vec<_> = named
                .into_iter()
                .map(|(name, seconds)| (Group::Named(name), seconds))
                .collect();
            groups.extend(mixed.then(|| (Group::Need(self.need(first)), NEW_WORKER_S)));
            if self.is_isolated(first) {
                seconds += groups.iter().map(|(_, seconds)| seconds).sum::<f64>();
                groups = vec![(Group::Own(first), 0.0)];
            }
            Item {
                seconds,
                recorded: unit.iter().any(|&test| self.estimates[test].recorded),
                groups: groups.into_iter().map(&mut number).collect(),
                gpus: self.need(first).gpus,
            }
        };
        Units {
            items: members.iter().map(item).collect(),
            setup,
            members,
        }
    }

    /// Puts files with like needs side by side, the largest needs first, since those pack worst at the end.
    /// All else keeps its collected order.
    pub fn order(&self, tests: &mut [usize]) {
        let file = |test: usize| self.tests[test].id.file();
        let mut files = BTreeMap::<&str, (&Need, BTreeSet<usize>)>::new();
        for &test in tests.iter() {
            let (need, servers) = files
                .entry(file(test))
                .or_insert((self.need(test), BTreeSet::new()));
            *need = (*need).max(self.need(test));
            servers.extend(&self.requirements[test].servers);
        }
        tests.sort_by_cached_key(|&test| {
            let (need, servers) = &files[file(test)];
            (
                Reverse(*need),
                self.config.suites.get_index_of(self.tests[test].suite),
                Reverse(servers),
                test,
            )
        });
        self.mend_ties(tests);
    }

    /// Moves to the end, in one piece, each tie between whose tests the part would have to change its worker.
    fn mend_ties(&self, tests: &mut [usize]) {
        let mut worker = 0;
        let mut worker_of_tie = HashMap::new();
        let mut broken = BTreeSet::new();
        for (place, &test) in tests.iter().enumerate() {
            if place > 0 && !self.may_follow(tests[place - 1], test) {
                worker += 1;
            }
            if let Some(tie) = self.ties[test]
                && *worker_of_tie.entry(tie).or_insert(worker) != worker
            {
                broken.insert(tie);
            }
        }
        if !broken.is_empty() {
            tests.sort_by_key(|&test| {
                self.ties[test]
                    .filter(|tie| broken.contains(tie))
                    .map(|tie| (tie, test))
            });
        }
    }

    fn may_follow(&self, test: usize, next: usize) -> bool {
        let are_tied = self.ties[test].is_some() && self.ties[test] == self.ties[next];
        test < next
            && self.tests[test].suite == self.tests[next].suite
            && self.requirements[test] == self.requirements[next]
            && (are_tied || !self.is_isolated(test))
    }
}

/// Where a whole entry has a recorded time, those of its tests that have none of their own share what is left of it.
fn shares_of_entries(tests: &[Selected], durations: &Durations) -> Vec<(usize, f64)> {
    let mut members = BTreeMap::<&str, BTreeSet<usize>>::new();
    for (index, test) in tests.iter().enumerate() {
        for entry in test
            .entries
            .iter()
            .filter(|entry| entry.text != test.id.as_str())
        {
            members.entry(&entry.text).or_default().insert(index);
        }
    }
    let mut shares = Vec::new();
    for (entry, members) in members {
        let Some(total) = durations.seconds(entry) else {
            continue;
        };
        let own = |&index: &usize| durations.seconds(tests[index].id);
        let left = total - members.iter().filter_map(own).sum::<f64>();
        let unknown: Vec<_> = members
            .iter()
            .filter(|index| left > 0.0 && own(index).is_none())
            .collect();
        shares.extend(
            unknown
                .iter()
                .map(|&&index| (index, left / unknown.len() as f64)),
        );
    }
    shares
}
