//! Lines up the tests that the ranks have collected.
//!
//! Ranks usually collect the same. But an id may hold the rank, as in `test_copy[cuda:1]`, and a
//! file may skip itself or fail to import on some ranks only. No test of any rank may be lost.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use indexmap::IndexSet;

use crate::runners::ending::Ending;
use crate::runners::protocol::{Collected, Done, Reply, Select};
use crate::runners::runner::Runner;

/// All that one rank has reported of its collection.
#[derive(Clone, Default)]
pub struct RankCollection {
    pub collected: Collected,
    pub uncollected: Vec<Uncollected>,
}

/// A file or folder that yields no tests on some rank.
#[derive(Clone)]
pub struct Uncollected {
    pub node: String,
    pub skipped: bool,
    pub reason: String,
}

impl Uncollected {
    pub fn to_reply(&self) -> Reply {
        Reply::NotCollected {
            node: self.node.clone(),
            skipped: self.skipped,
            reason: self.reason.clone(),
        }
    }
}

/// The tests of all ranks, as one list.
pub struct Collections {
    runner: &'static dyn Runner,
    by_rank: Vec<RankCollection>,
    /// The tests of rank 0, and then those that only later ranks have.
    tests: IndexSet<String>,
    /// For each rank, the index in `tests` of each of its own tests.
    positions: Vec<Vec<usize>>,
    /// For each rank, the names by which ci-run orders the tests that the rank has.
    selected: Vec<HashSet<String>>,
}

impl Collections {
    pub fn new(runner: &'static dyn Runner, by_rank: Vec<RankCollection>) -> Self {
        let mut tests = IndexSet::new();
        let positions = by_rank
            .iter()
            .map(|rank| line_up(runner, &rank.collected.tests, &mut tests))
            .collect();
        Self {
            runner,
            by_rank,
            tests,
            positions,
            selected: Vec::new(),
        }
    }

    pub fn skipped_on_all_ranks(&self) -> impl Iterator<Item = &Uncollected> {
        self.by_rank[0].uncollected.iter().filter(|file| {
            let is_same_skip = |other: &Uncollected| other.skipped && other.node == file.node;
            let mut ranks = self.by_rank.iter();
            ranks.all(|rank| rank.uncollected.iter().any(is_same_skip))
        })
    }

    /// The collection that ci-run gets to see.
    pub fn combined(&self) -> Collected {
        let mut combined = self.by_rank[0].collected.clone();
        combined.tests = self.tests.iter().cloned().collect();
        for (rank, positions) in self.by_rank.iter().zip(&self.positions).skip(1) {
            let to_positions = |indexes: &[usize]| -> Vec<usize> {
                indexes.iter().map(|&index| positions[index]).collect()
            };
            for tie in &rank.collected.ties {
                combined.ties.push(to_positions(tie));
            }
            let filters = combined.filter_matches.iter_mut();
            for (matches, of_rank) in filters.zip(&rank.collected.filter_matches) {
                if let Ok(matches) = matches
                    && let Ok(of_rank) = of_rank
                {
                    matches.extend(to_positions(of_rank));
                    matches.sort_unstable();
                    matches.dedup();
                }
            }
        }
        combined
    }

    /// Translates ci-run's selection for each rank. From here on, all ranks use ci-run's names.
    pub fn select(&mut self, select: &Select) -> Vec<Select> {
        let unwanted: BTreeSet<usize> = select.unwanted.iter().copied().collect();
        let renamed: HashMap<usize, String> = select.renamed.iter().cloned().collect();
        let mut selections = Vec::new();
        self.selected.clear();
        for (rank, positions) in self.by_rank.iter().zip(&self.positions) {
            let mut selection = Select::default();
            let mut names = HashSet::new();
            for (index, position) in positions.iter().enumerate() {
                if unwanted.contains(position) {
                    selection.unwanted.push(index);
                    continue;
                }
                let name = renamed.get(position).unwrap_or(&self.tests[*position]);
                if *name != rank.collected.tests[index] {
                    selection.renamed.push((index, name.clone()));
                }
                names.insert(name.clone());
            }
            selections.push(selection);
            self.selected.push(names);
        }
        selections
    }

    /// The red result of a rank that cannot run the test. A rank that merely lacks it still gets the
    /// order, so that it tears down its fixtures when the others do.
    pub fn result_if_missing(&self, rank: usize, test: &str) -> Option<Done> {
        if self.selected[rank].contains(test) {
            return None;
        }
        let mut files = self.by_rank[rank].uncollected.iter();
        let failed_import =
            files.find(|file| !file.skipped && self.runner.covers(&file.node, test));
        let done = if let Some(file) = failed_import {
            let reason = format!("cannot import {}: {}", file.node, file.reason);
            Done::new(Ending::Failed, Some(reason), 0.0)
        } else if self.selected.iter().any(|names| names.contains(test)) {
            return None;
        } else {
            Done::not_run("no rank has collected it".to_owned())
        };
        Some(done)
    }
}

/// Returns the index in `tests` of each of a rank's names, and adds those that are new.
///
/// A name that the list lacks stands for the next case of its function that the rank lacks, because
/// those two would have run at the same time under the launcher alone.
fn line_up(runner: &dyn Runner, names: &[String], tests: &mut IndexSet<String>) -> Vec<usize> {
    let own_names: HashSet<&String> = names.iter().collect();
    let mut unmatched: HashMap<String, VecDeque<usize>> = HashMap::new();
    for (position, test) in tests.iter().enumerate() {
        if !own_names.contains(test) {
            let function = runner.function(test).to_owned();
            unmatched.entry(function).or_default().push_back(position);
        }
    }

    let mut positions = Vec::new();
    for name in names {
        let counterpart = tests
            .get_index_of(name)
            .or_else(|| unmatched.get_mut(runner.function(name))?.pop_front());
        positions.push(counterpart.unwrap_or_else(|| tests.insert_full(name.clone()).0));
    }
    positions
}
