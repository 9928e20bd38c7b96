//! The time, requirements and tie of each selected test, and the workload that they make for the
//! balancer.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use index_vec::IndexVec;
use indexmap::IndexMap;

use super::balance::{GroupTable, ItemIndex, WorkItem, Workload};
use super::estimate::{Estimate, estimate_all};
use super::requirement::{Requirement, ResourceNeeds, server_group, share_within_ties};
use super::select::catalog::Catalog;
use super::select::selection::{PerTest, Selected, SelectedIndex};
use super::ties::{Tie, find_ties};
use crate::project::config::stage::Stage;
use crate::project::config::{Config, WorkerPer};
use crate::project::durations::{Durations, is_server_group};

/// The assumed cost of the new worker that a change of resource needs requires. Nothing records the
/// real cost, and this value is enough to keep tests with equal needs together.
const NEW_WORKER_SECONDS: f64 = 1.0;

/// What planning must know about each selected test.
pub struct Costs<'c> {
    pub tests: &'c PerTest<Selected<'c>>,
    pub config: &'c Config,
    durations: &'c Durations,
    pub estimates: PerTest<Estimate>,
    pub ties: PerTest<Option<Tie>>,
    /// The requirements of each test, including those of the tests that it is tied to.
    pub requirements: PerTest<Requirement>,
}

/// A workload with one item for each tie, and one for each test that is in no tie.
pub struct TestWorkload {
    pub workload: Workload,
    pub tests_of_item: IndexVec<ItemIndex, Vec<SelectedIndex>>,
}

impl TestWorkload {
    pub fn tests_of(&self, items: &[ItemIndex]) -> Vec<SelectedIndex> {
        items
            .iter()
            .flat_map(|&item| &self.tests_of_item[item])
            .copied()
            .collect()
    }
}

/// Something that a part sets up once for all of its tests that use it.
#[derive(PartialEq, Eq, Hash)]
enum Group<'g> {
    /// A file, class or server, by its name in the durations file.
    Named(String),
    /// The worker for the tests with these needs.
    Worker(&'g ResourceNeeds),
    /// The only group of an isolated test, which shares nothing with other tests.
    Isolated(SelectedIndex),
}

impl Group<'_> {
    fn is_file_or_class(&self) -> bool {
        matches!(self, Self::Named(name) if !is_server_group(name))
    }
}

impl<'c> Costs<'c> {
    pub fn new(
        catalog: &'c Catalog,
        stage: &Stage,
        tests: &'c PerTest<Selected>,
        durations: &'c Durations,
    ) -> Self {
        let config = catalog.config;
        let mut estimates: PerTest<Estimate> =
            estimate_all(tests.iter().map(|test| test.id), durations).into();
        share_recorded_times_of_entries(tests, durations, &mut estimates);

        let mut requirements = PerTest::with_capacity(tests.len());
        for test in tests {
            let isolated = test.entries.iter().any(|entry| entry.isolation);
            requirements.push(Requirement::of(
                config, stage, test.suite, test.id, isolated,
            ));
        }
        let ties = find_ties(catalog, tests);
        share_within_ties(requirements.as_raw_slice_mut(), ties.as_raw_slice());
        Self {
            tests,
            config,
            durations,
            estimates,
            ties,
            requirements,
        }
    }

    pub fn is_isolated(&self, test: SelectedIndex) -> bool {
        self.requirements[test].isolated
    }

    pub fn worker_per(&self, test: SelectedIndex) -> Option<WorkerPer> {
        self.config.suites[self.tests[test].suite].worker_per
    }

    pub fn are_tied(&self, first: SelectedIndex, second: SelectedIndex) -> bool {
        self.ties[first].is_some() && self.ties[first] == self.ties[second]
    }

    pub fn resources(&self, test: SelectedIndex) -> &ResourceNeeds {
        &self.requirements[test].resources
    }

    /// The ties that any of these tests belong to.
    pub fn ties_of(&self, tests: impl IntoIterator<Item = SelectedIndex>) -> BTreeSet<Tie> {
        tests
            .into_iter()
            .filter_map(|test| self.ties[test])
            .collect()
    }

    pub fn is_in_any_tie(&self, test: SelectedIndex, ties: &BTreeSet<Tie>) -> bool {
        self.ties[test].is_some_and(|tie| ties.contains(&tie))
    }

    /// The names of the test's file, class and servers, each with its recorded set-up time.
    pub fn setup_times(&self, test: SelectedIndex) -> impl Iterator<Item = (String, f64)> {
        let file_and_class = self.tests[test].id.setup_groups().map(str::to_owned);
        let servers = self.requirements[test]
            .servers
            .iter()
            .filter_map(|server| self.config.servers.get_index(server.index()))
            .map(|(name, _)| server_group(name));
        file_and_class.chain(servers).map(|name| {
            let seconds = self.durations.setup.get(&name).copied().unwrap_or(0.0);
            (name, seconds)
        })
    }

    /// The balancer's input for these tests.
    pub fn workload(&self, tests: &[SelectedIndex]) -> TestWorkload {
        let has_mixed_needs = tests
            .iter()
            .any(|&test| self.resources(test) != self.resources(tests[0]));
        let tests_of_item = self.group_by_tie(tests);
        let mut group_table = GroupTable::new();
        let mut items = IndexVec::with_capacity(tests_of_item.len());
        for members in &tests_of_item {
            let mut groups = self.named_groups(members);
            if has_mixed_needs {
                let worker = Group::Worker(self.resources(members[0]));
                groups.push((worker, NEW_WORKER_SECONDS));
            }
            items.push(self.work_item(members, groups, &mut group_table));
        }
        TestWorkload {
            workload: Workload {
                items,
                setup: group_table.into_setup(),
            },
            tests_of_item,
        }
    }

    fn group_by_tie(&self, tests: &[SelectedIndex]) -> IndexVec<ItemIndex, Vec<SelectedIndex>> {
        let mut tests_of_item = IndexVec::<ItemIndex, Vec<_>>::new();
        let mut item_of_tie = HashMap::new();
        for &test in tests {
            if let Some(tie) = self.ties[test] {
                let item = *item_of_tie
                    .entry(tie)
                    .or_insert_with(|| tests_of_item.push(Vec::new()));
                tests_of_item[item].push(test);
            } else {
                tests_of_item.push(vec![test]);
            }
        }
        tests_of_item
    }

    /// The files, classes and servers of these tests, each once and with its set-up time.
    fn named_groups(&self, tests: &[SelectedIndex]) -> Vec<(Group<'_>, f64)> {
        let setup_times: IndexMap<String, f64> = tests
            .iter()
            .flat_map(|&test| self.setup_times(test))
            .collect();
        setup_times
            .into_iter()
            .map(|(name, seconds)| (Group::Named(name), seconds))
            .collect()
    }

    /// The item for a single test or a tie. `groups` holds each group with its set-up time.
    fn work_item<'g>(
        &self,
        tests: &[SelectedIndex],
        mut groups: Vec<(Group<'g>, f64)>,
        group_table: &mut GroupTable<Group<'g>>,
    ) -> WorkItem {
        // Tied tests have equal requirements, so the first stands for all.
        let first = tests[0];
        let mut seconds: f64 = tests.iter().map(|&test| self.estimates[test].seconds).sum();
        if self.is_isolated(first) {
            // An isolated test pays all of its set-up itself, whichever part runs it.
            seconds += groups.iter().map(|(_, seconds)| seconds).sum::<f64>();
            groups = vec![(Group::Isolated(first), 0.0)];
        } else if self.worker_per(first) == Some(WorkerPer::Test) {
            // Each test imports its file and sets up its class again, but still shares its servers.
            let repeated = groups.extract_if(.., |(group, _)| group.is_file_or_class());
            seconds += repeated.map(|(_, seconds)| seconds).sum::<f64>();
        }
        WorkItem {
            seconds,
            recorded: tests.iter().any(|&test| self.estimates[test].recorded),
            groups: groups
                .into_iter()
                .map(|(group, setup_seconds)| group_table.index_of(group, || setup_seconds))
                .collect(),
            gpus: self.resources(first).gpus,
        }
    }
}

/// A time may be recorded for a whole entry. The entry's tests that have no record of their own
/// then share equally what remains of that time after the recorded tests are subtracted.
fn share_recorded_times_of_entries(
    tests: &PerTest<Selected>,
    durations: &Durations,
    estimates: &mut PerTest<Estimate>,
) {
    let recorded_seconds = |test: SelectedIndex| durations.seconds(tests[test].id);
    for (entry_text, members) in tests_by_entry(tests) {
        let Some(entry_seconds) = durations.seconds(entry_text) else {
            continue;
        };
        let accounted_for: f64 = members.iter().copied().filter_map(recorded_seconds).sum();
        let remaining = entry_seconds - accounted_for;
        if remaining > 0.0 {
            let unrecorded: Vec<_> = members
                .into_iter()
                .filter(|&test| recorded_seconds(test).is_none())
                .collect();
            for &test in &unrecorded {
                estimates[test] = Estimate::recorded(remaining / unrecorded.len() as f64);
            }
        }
    }
}

/// The tests of each entry, by the entry's text. A test whose id is that text is left out.
fn tests_by_entry<'t>(tests: &'t PerTest<Selected>) -> BTreeMap<&'t str, BTreeSet<SelectedIndex>> {
    let mut by_entry = BTreeMap::<&str, BTreeSet<_>>::new();
    for (index, test) in tests.iter_enumerated() {
        for entry in &test.entries {
            if entry.text != test.id.as_str() {
                by_entry.entry(&entry.text).or_default().insert(index);
            }
        }
    }
    by_entry
}
