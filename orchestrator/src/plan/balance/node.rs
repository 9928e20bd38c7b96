//! Trees of items, which let the packer place a whole group in one step or open it up.
//!
//! Nodes are immutable and shared, so a packing rebuilds only the nodes that it splits.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::rc::Rc;

use index_vec::{IndexVec, define_index_type, index_vec};

use super::workload::total_setup;

/// The number of children in a bundle.
const BUNDLE_SIZE: usize = 128;
/// A node with at least this many children has them put into bundles.
const MIN_CHILDREN_TO_BUNDLE: usize = 4 * BUNDLE_SIZE;

define_index_type! {
    /// One of the items that a round places. Each is a leaf of the round's trees.
    pub struct LeafIndex = u32;
}

define_index_type! {
    /// A group, in the numbering of one round.
    pub struct RoundGroup = u32;
}

/// The set-up time of each group of a round, in seconds.
pub type RoundSetup = IndexVec<RoundGroup, f64>;

#[derive(Clone, Copy, PartialEq)]
pub enum NodeKind {
    /// One item.
    Leaf(LeafIndex),
    /// Items that are better kept together, because they share set-up.
    Branch,
    /// Siblings of similar size. The packer skips the whole bundle if none of them fits.
    Bundle,
}

/// A node of the packing tree: one item (a test or a tie), a branch or a bundle. It caches the
/// totals that the packer needs, in seconds.
pub struct Node {
    pub kind: NodeKind,
    /// The children, largest first.
    pub children: Vec<Rc<Node>>,
    /// The groups of all leaves in the subtree, without duplicates.
    pub groups: Vec<RoundGroup>,
    /// The time of the leaves, without set-up.
    pub seconds: f64,
    /// The time with set-up, which is the length of a part that holds only this node.
    pub size: f64,
    /// The time of the shortest leaf.
    pub min_leaf_seconds: f64,
    /// The least set-up time of any leaf, which is the least that splitting the node costs.
    pub min_leaf_setup: f64,
    /// The size of the last child, which is the smallest. A leaf has its own size here.
    pub min_child_size: f64,
    /// Siblings are sorted by this. It is the node's size, or that of a bundle's largest child.
    sort_key: f64,
}

impl Node {
    pub fn leaf(
        leaf: LeafIndex,
        seconds: f64,
        groups: Vec<RoundGroup>,
        setup: &RoundSetup,
    ) -> Rc<Self> {
        let setup_seconds = total_setup(&groups, setup);
        let size = seconds + setup_seconds;
        Rc::new(Self {
            kind: NodeKind::Leaf(leaf),
            children: Vec::new(),
            groups,
            seconds,
            size,
            min_leaf_seconds: seconds,
            min_leaf_setup: setup_seconds,
            min_child_size: size,
            sort_key: size,
        })
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.kind, NodeKind::Leaf(_))
    }

    pub fn visit_leaves(&self, visit: &mut impl FnMut(LeafIndex)) {
        if let NodeKind::Leaf(leaf) = self.kind {
            visit(leaf);
        }
        for child in &self.children {
            child.visit_leaves(visit);
        }
    }
}

/// Builds inner nodes. Its methods return `None` for a node that would have no children, and the
/// child itself for a node that would have one.
pub struct NodeBuilder<'a> {
    setup: &'a RoundSetup,
    /// Scratch space for [`Self::distinct_groups`]. Every element is false between calls.
    is_seen: IndexVec<RoundGroup, bool>,
}

impl<'a> NodeBuilder<'a> {
    pub fn new(setup: &'a RoundSetup) -> Self {
        Self {
            setup,
            is_seen: index_vec![false; setup.len()],
        }
    }

    /// A branch with these children, which are put into bundles if there are many.
    pub fn branch(&mut self, mut children: Vec<Rc<Node>>) -> Option<Rc<Node>> {
        if children.len() >= MIN_CHILDREN_TO_BUNDLE {
            // Floats that are not negative sort in the same order as their bits.
            children.sort_by_cached_key(|child| Reverse(child.size.to_bits()));
            children = children
                .chunks(BUNDLE_SIZE)
                .filter_map(|similar| self.join(similar.to_vec(), NodeKind::Bundle))
                .collect();
        }
        self.join(children, NodeKind::Branch)
    }

    /// A node of the same kind as the inner node `original`, with other children.
    pub fn rebuild(&mut self, original: &Node, children: Vec<Rc<Node>>) -> Option<Rc<Node>> {
        self.join(children, original.kind)
    }

    /// A copy of the tree without the `removed` leaves.
    pub fn without(&mut self, node: &Rc<Node>, removed: &HashSet<LeafIndex>) -> Option<Rc<Node>> {
        if let NodeKind::Leaf(leaf) = node.kind {
            if removed.contains(&leaf) {
                return None;
            }
            return Some(node.clone());
        }
        let children = node
            .children
            .iter()
            .filter_map(|child| self.without(child, removed))
            .collect();
        self.rebuild(node, children)
    }

    fn join(&mut self, mut children: Vec<Rc<Node>>, kind: NodeKind) -> Option<Rc<Node>> {
        if children.len() < 2 {
            return children.pop();
        }
        children.sort_by(|a, b| b.sort_key.total_cmp(&a.sort_key));

        let mut seconds = 0.0;
        let mut min_leaf_seconds = f64::INFINITY;
        let mut min_leaf_setup = f64::INFINITY;
        for child in &children {
            seconds += child.seconds;
            min_leaf_seconds = min_leaf_seconds.min(child.min_leaf_seconds);
            min_leaf_setup = min_leaf_setup.min(child.min_leaf_setup);
        }
        let groups = self.distinct_groups(&children);
        let size = seconds + total_setup(&groups, self.setup);
        let min_child_size = children[children.len() - 1].size;
        let sort_key = if kind == NodeKind::Bundle {
            children[0].sort_key
        } else {
            size
        };
        Some(Rc::new(Node {
            kind,
            children,
            groups,
            seconds,
            size,
            min_leaf_seconds,
            min_leaf_setup,
            min_child_size,
            sort_key,
        }))
    }

    /// The groups of these nodes, in the order in which they first appear.
    fn distinct_groups(&mut self, nodes: &[Rc<Node>]) -> Vec<RoundGroup> {
        let mut groups = Vec::new();
        for node in nodes {
            for &group in &node.groups {
                if !self.is_seen[group] {
                    self.is_seen[group] = true;
                    groups.push(group);
                }
            }
        }
        for &group in &groups {
            self.is_seen[group] = false;
        }
        groups
    }
}
