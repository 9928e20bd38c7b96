//! The order in which a part runs its tests.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::affected::decision::Suspicion;
use super::costs::Costs;
use super::requirement::{ResourceNeeds, ServerIndex};
use super::select::selection::SelectedIndex;
use super::ties::Tie;
use crate::project::config::WorkerPer;

/// What the tests of one file require together.
struct FileRequirements<'c> {
    largest_needs: &'c ResourceNeeds,
    servers: BTreeSet<ServerIndex>,
}

/// Sorts the tests of one part.
///
/// Files with equal needs and servers become neighbours. The largest needs come first, because they
/// are the hardest to fit on the GPUs at the end of a run. Otherwise the collected order is kept.
///
/// The files in `suspicion` go ahead of their neighbours, and take those ahead of other files.
pub fn sort_into_run_order(
    tests: &mut [SelectedIndex],
    costs: &Costs,
    suspicion: &HashMap<&str, Suspicion>,
) {
    let files = requirements_by_file(tests, costs);
    let mut suspicion_of_neighbours = BTreeMap::new();
    for (&name, &own) in suspicion {
        let file = &files[name];
        let least = suspicion_of_neighbours
            .entry((file.largest_needs, &file.servers))
            .or_insert(own);
        *least = own.min(*least);
    }
    tests.sort_by_cached_key(|&index| {
        let test = &costs.tests[index];
        let file = &files[test.id.file()];
        let suite_position = costs.config.suites.get_index_of(test.suite);
        (
            suspicion_of_neighbours.get(&(file.largest_needs, &file.servers)),
            Reverse(file.largest_needs),
            suite_position,
            Reverse(&file.servers),
            suspicion.get(test.id.file()),
            index,
        )
    });
    move_broken_ties_to_end(tests, costs);
}

fn requirements_by_file<'c>(
    tests: &[SelectedIndex],
    costs: &'c Costs,
) -> BTreeMap<&'c str, FileRequirements<'c>> {
    let mut files = BTreeMap::new();
    for &test in tests {
        let needs = costs.resources(test);
        let file = files
            .entry(costs.tests[test].id.file())
            .or_insert(FileRequirements {
                largest_needs: needs,
                servers: BTreeSet::new(),
            });
        file.largest_needs = file.largest_needs.max(needs);
        file.servers.extend(&costs.requirements[test].servers);
    }
    files
}

/// A tie is broken if the part would have to change its worker between two of the tie's tests. Each
/// such tie moves to the end of the part, where its tests run one after another.
fn move_broken_ties_to_end(tests: &mut [SelectedIndex], costs: &Costs) {
    let broken_ties = find_broken_ties(tests, costs);
    if broken_ties.is_empty() {
        return;
    }
    // The sort is stable and `None` sorts first, so all other tests keep their order.
    tests.sort_by_key(|&test| match costs.ties[test] {
        Some(tie) if broken_ties.contains(&tie) => Some((tie, test)),
        _ => None,
    });
}

fn find_broken_ties(tests: &[SelectedIndex], costs: &Costs) -> BTreeSet<Tie> {
    let ties_across_files = find_ties_across_files(tests, costs);
    let mut worker = 0;
    let mut first_worker_of_tie = HashMap::new();
    let mut broken_ties = BTreeSet::new();
    for (position, &test) in tests.iter().enumerate() {
        if position > 0 {
            let previous = tests[position - 1];
            if !can_share_worker(previous, test, costs)
                || worker_per_separates(previous, test, &ties_across_files, costs)
            {
                worker += 1;
            }
        }
        if let Some(tie) = costs.ties[test] {
            let first_worker = *first_worker_of_tie.entry(tie).or_insert(worker);
            if first_worker != worker {
                broken_ties.insert(tie);
            }
        }
    }
    broken_ties
}

/// Whether the worker that has run `test` can go on to run `next`.
fn can_share_worker(test: SelectedIndex, next: SelectedIndex, costs: &Costs) -> bool {
    // A worker never goes backwards in the collected order.
    test < next
        && costs.tests[test].suite == costs.tests[next].suite
        && costs.requirements[test] == costs.requirements[next]
        && (costs.are_tied(test, next) || !costs.is_isolated(test))
}

/// Whether the suite's `worker_per` gives `next` another worker than `test`. A tie is never
/// divided, and a tie across files has a worker to itself.
fn worker_per_separates(
    test: SelectedIndex,
    next: SelectedIndex,
    ties_across_files: &BTreeSet<Tie>,
    costs: &Costs,
) -> bool {
    match costs.worker_per(test) {
        None => false,
        Some(_) if costs.are_tied(test, next) => false,
        Some(WorkerPer::Test) => true,
        Some(WorkerPer::File) => {
            costs.tests[test].id.file() != costs.tests[next].id.file()
                || costs.is_in_any_tie(test, ties_across_files)
                || costs.is_in_any_tie(next, ties_across_files)
        }
    }
}

fn find_ties_across_files(tests: &[SelectedIndex], costs: &Costs) -> BTreeSet<Tie> {
    let file_of = |test: SelectedIndex| costs.tests[test].id.file();
    let is_in_another_file = |&test: &SelectedIndex| {
        costs.ties[test].is_some_and(|first| file_of(first) != file_of(test))
    };
    costs.ties_of(tests.iter().copied().filter(is_in_another_file))
}
