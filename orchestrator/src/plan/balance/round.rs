//! One round of balancing: the items to add to parts that may already hold others.

use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::node::{LeafIndex, Node, RoundGroup, RoundSetup};
use super::workload::{GroupIndex, ItemIndex, Workload, sorted_distinct, total_setup};

/// Every item counts as at least this long, so that items recorded as taking no time are still
/// spread over the parts.
const MIN_ITEM_SECONDS: f64 = 1e-5;
/// This is added to every set-up time, so that of two otherwise equal choices the one with fewer
/// groups wins.
const GROUP_PENALTY_SECONDS: f64 = 1e-8;
/// The search for an item's preferred part considers this many parts for each of its groups.
const CANDIDATE_PARTS_PER_GROUP: usize = 4;

/// What a part holds before the round.
pub struct Preload {
    pub seconds: f64,
    /// The round's groups that the part has already set up, sorted.
    pub groups: Vec<RoundGroup>,
}

/// The input of one search.
pub struct Round {
    pub leaves: IndexVec<LeafIndex, Rc<Node>>,
    /// The number of GPUs that each leaf needs.
    pub gpus: IndexVec<LeafIndex, u32>,
    pub setup: RoundSetup,
    /// One element for each part.
    pub preloads: Vec<Preload>,
    /// For each leaf, a part that has already paid for at least half of its set-up, if any.
    pub preferred_parts: IndexVec<LeafIndex, Option<usize>>,
    /// The workload's item for each leaf.
    items: IndexVec<LeafIndex, ItemIndex>,
}

impl Round {
    /// A round that adds `items` to `parts`, which hold the items of earlier rounds.
    pub fn new(workload: &Workload, items: &[ItemIndex], parts: &[Vec<ItemIndex>]) -> Self {
        let items: IndexVec<LeafIndex, ItemIndex> = items.to_vec().into();

        // The round numbers its groups anew. The workload's numbers depend on items outside the
        // round, which must not influence the result.
        let mut renumbered: IndexVec<GroupIndex, Option<RoundGroup>> =
            index_vec![None; workload.setup.len()];
        let mut setup = RoundSetup::new();
        let mut leaves = IndexVec::new();
        for (leaf, &index) in items.iter_enumerated() {
            let item = &workload.items[index];
            for &group in &item.groups {
                if renumbered[group].is_none() {
                    let seconds = workload.setup[group] + GROUP_PENALTY_SECONDS;
                    renumbered[group] = Some(setup.push(seconds));
                }
            }
            let groups = renumber(&item.groups, &renumbered);
            let seconds = item.seconds.max(MIN_ITEM_SECONDS);
            leaves.push(Node::leaf(leaf, seconds, groups, &setup));
        }

        let mut preloads = Vec::new();
        for part in parts {
            let load = workload.load_of(part);
            preloads.push(Preload {
                seconds: load.seconds,
                groups: renumber(&load.groups, &renumbered),
            });
        }

        Self {
            gpus: items
                .iter()
                .map(|&item| workload.items[item].gpus)
                .collect(),
            preferred_parts: preferred_parts(&leaves, &preloads, &setup),
            leaves,
            setup,
            preloads,
            items,
        }
    }

    pub fn part_count(&self) -> usize {
        self.preloads.len()
    }

    /// Adds the items of these leaves to a part, and keeps the part sorted.
    pub fn add_items(&self, leaves: &[LeafIndex], part: &mut Vec<ItemIndex>) {
        part.extend(leaves.iter().map(|&leaf| self.items[leaf]));
        part.sort_unstable();
    }
}

/// The round's numbers for these groups, sorted. Groups that the round lacks are left out.
fn renumber(
    groups: &[GroupIndex],
    renumbered: &IndexVec<GroupIndex, Option<RoundGroup>>,
) -> Vec<RoundGroup> {
    sorted_distinct(groups.iter().filter_map(|&group| renumbered[group]))
}

fn preferred_parts(
    leaves: &IndexVec<LeafIndex, Rc<Node>>,
    preloads: &[Preload],
    setup: &RoundSetup,
) -> IndexVec<LeafIndex, Option<usize>> {
    let mut parts_of_group: IndexVec<RoundGroup, Vec<usize>> = index_vec![Vec::new(); setup.len()];
    for (part, preload) in preloads.iter().enumerate() {
        for &group in &preload.groups {
            parts_of_group[group].push(part);
        }
    }
    leaves
        .iter()
        .map(|leaf| preferred_part(leaf, &parts_of_group, preloads, setup))
        .collect()
}

fn preferred_part(
    leaf: &Node,
    parts_of_group: &IndexVec<RoundGroup, Vec<usize>>,
    preloads: &[Preload],
    setup: &RoundSetup,
) -> Option<usize> {
    // A few of the parts that hold each group are enough. With this offset, the tests of one file
    // consider the same few parts, and those of other files consider other parts.
    let offset = leaf.groups.last()?.index();
    let mut best_part = None;
    let mut best_paid = f64::NEG_INFINITY;
    for &group in &leaf.groups {
        let parts = &parts_of_group[group];
        for candidate in 0..parts.len().min(CANDIDATE_PARTS_PER_GROUP) {
            let part = parts[(offset + candidate) % parts.len()];
            let paid = setup_already_paid(leaf, &preloads[part], setup);
            if paid >= best_paid {
                best_part = Some(part);
                best_paid = paid;
            }
        }
    }
    if best_paid >= leaf.min_leaf_setup / 2.0 {
        best_part
    } else {
        None
    }
}

fn setup_already_paid(leaf: &Node, preload: &Preload, setup: &RoundSetup) -> f64 {
    let shared_groups = leaf
        .groups
        .iter()
        .filter(|group| preload.groups.binary_search(group).is_ok());
    total_setup(shared_groups, setup)
}
