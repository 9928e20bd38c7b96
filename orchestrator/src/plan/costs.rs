//! What each selected test costs, in the balancer's terms, and the order of a part.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use super::balance::Item;
use super::estimate::{Estimate, estimate};
use super::needs::{Need, server_group, servers_of};
use crate::input::config::Config;
use crate::input::durations::Durations;
use crate::input::groups;
use crate::input::stage::Stage;
use crate::select::selection::Selected;

/// A change of need means a new worker. Nothing records what that costs, and this much keeps needs together.
const NEW_WORKER_S: f64 = 1.0;

/// Its vectors run parallel to the selected tests.
pub struct Costs<'c> {
    tests: &'c [Selected<'c>],
    config: &'c Config,
    durations: &'c Durations,
    pub estimates: Vec<Estimate>,
    needs: Vec<Need>,
    servers: Vec<Vec<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Group<'g> {
    Named(String),
    Need(&'g Need),
    /// An isolated test shares nothing.
    Own(usize),
}

impl<'c> Costs<'c> {
    pub fn new(config: &'c Config, stage: &Stage, tests: &'c [Selected], durations: &'c Durations) -> Self {
        let mut estimates = estimate(&tests.iter().map(|test| test.id).collect::<Vec<_>>(), durations);
        for (index, seconds) in shares_of_entries(tests, durations) {
            estimates[index] = Estimate { seconds, recorded: true };
        }
        let needs = tests.iter().map(|test| Need::of(config, stage, test.suite, test.id)).collect();
        let servers = tests.iter().map(|test| servers_of(config, test.id)).collect();
        Self { tests, config, durations, estimates, needs, servers }
    }

    pub fn is_isolated(&self, test: usize) -> bool {
        self.tests[test].entries.iter().any(|entry| entry.isolation)
    }

    /// The test's groups, its file first, each with its recorded set-up.
    pub fn groups(&self, test: usize) -> impl Iterator<Item = (String, f64)> {
        let id = self.tests[test].id;
        let servers = self.servers[test].iter().filter_map(|&index| self.config.servers.get_index(index));
        let own = [groups::file(id)].into_iter().chain(groups::class(id)).map(str::to_owned);
        own.chain(servers.map(|(name, _)| server_group(name))).map(|name| {
            let seconds = self.durations.setup.get(&name).copied().unwrap_or(0.0);
            (name, seconds)
        })
    }

    /// The items for these tests, and the set-up of the groups that they refer to.
    pub fn items(&self, tests: &[usize]) -> (Vec<Item>, Vec<f64>) {
        let (mut known, mut setup) = (IndexSet::new(), Vec::new());
        let mut number = |(group, seconds)| {
            let (index, new) = known.insert_full(group);
            setup.extend(new.then_some(seconds));
            index as u32
        };
        let mixed = tests.iter().any(|&test| self.needs[test] != self.needs[tests[0]]);
        let item = |&test: &usize| {
            let Estimate { mut seconds, recorded } = self.estimates[test];
            let mut groups: Vec<_> = self.groups(test).map(|(name, seconds)| (Group::Named(name), seconds)).collect();
            groups.extend(mixed.then(|| (Group::Need(&self.needs[test]), NEW_WORKER_S)));
            if self.is_isolated(test) {
                seconds += groups.iter().map(|(_, seconds)| seconds).sum::<f64>();
                groups = vec![(Group::Own(test), 0.0)];
            }
            Item {
                seconds,
                recorded,
                groups: groups.into_iter().map(&mut number).collect(),
                gpus: self.needs[test].gpus,
            }
        };
        (tests.iter().map(item).collect(), setup)
    }

    /// Puts files with like needs side by side, the largest needs first, since those pack worst at the end.
    /// All else keeps its collected order.
    pub fn order(&self, tests: &mut [usize]) {
        let file = |test: usize| groups::file(self.tests[test].id);
        let mut files = BTreeMap::<&str, (&Need, BTreeSet<usize>)>::new();
        for &test in tests.iter() {
            let (need, servers) = files.entry(file(test)).or_insert((&self.needs[test], BTreeSet::new()));
            *need = (*need).max(&self.needs[test]);
            servers.extend(&self.servers[test]);
        }
        tests.sort_by_cached_key(|&test| {
            let (need, servers) = &files[file(test)];
            (Reverse(*need), self.config.suites.get_index_of(self.tests[test].suite), Reverse(servers), test)
        });
    }
}

/// Where a whole entry has a recorded time, those of its tests that have none of their own share what is left of it.
fn shares_of_entries(tests: &[Selected], durations: &Durations) -> Vec<(usize, f64)> {
    let mut members = BTreeMap::<&str, BTreeSet<usize>>::new();
    for (index, test) in tests.iter().enumerate() {
        for entry in test.entries.iter().filter(|entry| entry.text != test.id) {
            members.entry(&entry.text).or_default().insert(index);
        }
    }
    let mut shares = Vec::new();
    for (entry, members) in members {
        let Some(total) = durations.seconds(entry) else { continue };
        let own = |&index: &usize| durations.seconds(tests[index].id);
        let left = total - members.iter().filter_map(own).sum::<f64>();
        let unknown: Vec<_> = members.iter().filter(|index| left > 0.0 && own(index).is_none()).collect();
        shares.extend(unknown.iter().map(|&&index| (index, left / unknown.len() as f64)));
    }
    shares
}
