//! The ways to arrange a round's items in a tree, by nesting their groups.
//!
//! Groups can cross: a server may be used by some tests of several files. No single nesting is then
//! the best, so the search tries several.

use std::cmp::Ordering;
use std::rc::Rc;

use index_vec::{IndexVec, index_vec};

use super::node::{LeafIndex, Node, NodeBuilder, RoundGroup};
use super::round::Round;

/// For each leaf, its groups from the outermost to the innermost.
type Paths = IndexVec<LeafIndex, Vec<RoundGroup>>;

/// The width of a group is the number of its leaves.
type Widths = IndexVec<RoundGroup, usize>;

/// What divides the leaves at the root of a tree.
#[derive(Clone, Copy, PartialEq)]
enum TopLevel {
    /// The number of GPUs that they need. Their groups come below that.
    GpuCount,
    /// Their outermost groups.
    Groups,
}

/// One way to nest the groups of a round.
pub struct Nesting<'a> {
    round: &'a Round,
    top_level: TopLevel,
    paths: Paths,
    /// The position of each leaf when all leaves are sorted by their path from the root.
    ranks: IndexVec<LeafIndex, usize>,
}

impl<'a> Nesting<'a> {
    /// Returns these three nestings, without duplicates:
    ///
    /// 1. By GPU count, and then with the widest group outermost.
    /// 2. With the group that has the longest set-up outermost.
    /// 3. With the widest group outermost, ignoring groups that cut across narrower ones. Every
    ///    part may as well pay for such a group.
    pub fn candidates(round: &'a Round) -> Vec<Self> {
        let widths = group_widths(round);
        let wider_first = |a: RoundGroup, b: RoundGroup| widths[b].cmp(&widths[a]);
        let costlier_first = |a: RoundGroup, b: RoundGroup| {
            let by_setup = round.setup[b].total_cmp(&round.setup[a]);
            by_setup.then(wider_first(a, b))
        };
        let by_width = sorted_paths(round, wider_first);
        let by_cost = sorted_paths(round, costlier_first);

        let is_crossing = find_crossing_groups(round, &widths);
        let mut without_crossing = by_width.clone();
        for path in &mut without_crossing {
            path.retain(|&group| !is_crossing[group]);
        }

        let has_mixed_gpu_counts = round.gpus.iter().any(|&gpus| gpus != round.gpus[0]);
        let top_level = if has_mixed_gpu_counts {
            TopLevel::GpuCount
        } else {
            TopLevel::Groups
        };
        let mut nestings = vec![Self::new(round, top_level, by_width)];
        for paths in [by_cost, without_crossing] {
            let is_duplicate = nestings
                .iter()
                .any(|known| known.top_level == TopLevel::Groups && known.paths == paths);
            if !is_duplicate {
                nestings.push(Self::new(round, TopLevel::Groups, paths));
            }
        }
        nestings
    }

    fn new(round: &'a Round, top_level: TopLevel, paths: Paths) -> Self {
        let mut sorted: Vec<LeafIndex> = paths.indices().collect();
        match top_level {
            TopLevel::GpuCount => sorted.sort_by_key(|&leaf| (round.gpus[leaf], &paths[leaf])),
            TopLevel::Groups => sorted.sort_by_key(|&leaf| &paths[leaf]),
        }
        let mut ranks: IndexVec<LeafIndex, usize> = index_vec![0; paths.len()];
        for (rank, &leaf) in sorted.iter().enumerate() {
            ranks[leaf] = rank;
        }
        Self {
            round,
            top_level,
            paths,
            ranks,
        }
    }

    /// Builds a tree of these leaves, or returns `None` if there are none.
    ///
    /// A leaf longer than `detach_above` seconds becomes a child of the root, apart from its
    /// groups, so that the packer places it by its own size.
    pub fn tree(
        &self,
        builder: &mut NodeBuilder,
        leaves: &[LeafIndex],
        detach_above: f64,
    ) -> Option<Rc<Node>> {
        let round = self.round;
        let (detached, mut nested): (Vec<LeafIndex>, Vec<LeafIndex>) = leaves
            .iter()
            .partition(|&&leaf| round.leaves[leaf].seconds > detach_above);
        nested.sort_unstable_by_key(|&leaf| self.ranks[leaf]);
        let mut children = match self.top_level {
            TopLevel::GpuCount => self.subtrees_by_gpu_count(builder, &nested),
            TopLevel::Groups => self.subtrees_by_group(builder, &nested, 0),
        };
        children.extend(detached.iter().map(|&leaf| round.leaves[leaf].clone()));
        builder.branch(children)
    }

    /// `leaves` must be sorted by rank.
    fn subtrees_by_gpu_count(
        &self,
        builder: &mut NodeBuilder,
        leaves: &[LeafIndex],
    ) -> Vec<Rc<Node>> {
        leaves
            .chunk_by(|&a, &b| self.round.gpus[a] == self.round.gpus[b])
            .filter_map(|members| self.subtree(builder, members, 0))
            .collect()
    }

    /// Returns a subtree for each group at this depth of the paths. A leaf whose path is too short
    /// to have such a group stands alone. `leaves` must be sorted by rank.
    fn subtrees_by_group(
        &self,
        builder: &mut NodeBuilder,
        leaves: &[LeafIndex],
        depth: usize,
    ) -> Vec<Rc<Node>> {
        let group_of = |leaf: LeafIndex| self.paths[leaf].get(depth);
        leaves
            .chunk_by(|&a, &b| group_of(a).is_some() && group_of(a) == group_of(b))
            .filter_map(|members| self.subtree(builder, members, depth + 1))
            .collect()
    }

    /// Builds the subtree of leaves whose paths are equal before `depth`.
    fn subtree(
        &self,
        builder: &mut NodeBuilder,
        leaves: &[LeafIndex],
        depth: usize,
    ) -> Option<Rc<Node>> {
        if let &[leaf] = leaves {
            return Some(self.round.leaves[leaf].clone());
        }
        let children = self.subtrees_by_group(builder, leaves, depth);
        builder.branch(children)
    }
}

fn group_widths(round: &Round) -> Widths {
    let mut widths: Widths = index_vec![0; round.setup.len()];
    for leaf in &round.leaves {
        for &group in &leaf.groups {
            widths[group] += 1;
        }
    }
    widths
}

fn sorted_paths(round: &Round, outer_first: impl Fn(RoundGroup, RoundGroup) -> Ordering) -> Paths {
    let mut paths = Paths::with_capacity(round.leaves.len());
    for leaf in &round.leaves {
        let mut path = leaf.groups.clone();
        path.sort_by(|&a, &b| outer_first(a, b));
        paths.push(path);
    }
    paths
}

/// Marks each group that cuts across another, so that the two cannot nest. Such a group holds some,
/// but not all, of the leaves of a group that has no more leaves than it has itself.
fn find_crossing_groups(round: &Round, widths: &Widths) -> IndexVec<RoundGroup, bool> {
    let mut is_crossing: IndexVec<RoundGroup, bool> = index_vec![false; widths.len()];
    let mut first_leaf_of: IndexVec<RoundGroup, Option<&Node>> = index_vec![None; widths.len()];
    for leaf in &round.leaves {
        for &group in &leaf.groups {
            // Any group that has only one of two leaves of `group` cuts across `group`.
            let first_leaf = *first_leaf_of[group].get_or_insert(leaf);
            let unshared =
                groups_missing_from(leaf, first_leaf).chain(groups_missing_from(first_leaf, leaf));
            for other_group in unshared {
                if widths[other_group] >= widths[group] {
                    is_crossing[other_group] = true;
                }
            }
        }
    }
    is_crossing
}

/// The groups of `leaf` that `other` lacks.
fn groups_missing_from(leaf: &Node, other: &Node) -> impl Iterator<Item = RoundGroup> {
    let groups = leaf.groups.iter().copied();
    groups.filter(|group| !other.groups.contains(group))
}
