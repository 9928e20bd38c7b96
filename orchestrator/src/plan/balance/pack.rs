//! Bin packing: fills one part after another from a tree, up to a given capacity.
//!
//! A part first takes whole subtrees, largest first. It then fills the remaining gap with a piece
//! of the subtree that is cheapest to split.

use std::collections::HashSet;
use std::rc::Rc;

use super::node::{Node, NodeBuilder, NodeKind};
use super::part_builder::{PackedPart, PartBuilder};
use super::random::Random;
use super::round::Round;

/// A gap below this fraction of the capacity is not worth splitting a group for.
const NEGLIGIBLE_GAP: f64 = 5e-5;
/// The most subtrees that are split in the attempt to fill one gap.
const MAX_SPLITS_PER_GAP: usize = 3;

/// Whether a group that would fit in a part of its own may be split to fill a gap.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Gaps {
    Fill,
    #[default]
    Leave,
}

/// The parameters of one packing.
#[derive(Clone, Copy, Default)]
pub struct PackOptions {
    /// The length to fill each part to, in seconds. The last part takes everything that is left.
    pub capacity: f64,
    pub gaps: Gaps,
    /// The probability of deviating from the greedy choice at each decision.
    pub noise: f64,
}

pub struct Packer<'a> {
    round: &'a Round,
    pub part_builder: PartBuilder<'a>,
    pub node_builder: NodeBuilder<'a>,
    pub random: Random,
    /// The options of the packing that is in progress.
    options: PackOptions,
}

impl<'a> Packer<'a> {
    pub fn new(round: &'a Round) -> Self {
        Self {
            round,
            part_builder: PartBuilder::new(round),
            node_builder: NodeBuilder::new(&round.setup),
            random: Random::default(),
            options: PackOptions::default(),
        }
    }

    /// Divides the tree among the parts with these numbers, and returns them in the same order.
    pub fn pack(
        &mut self,
        tree: &Rc<Node>,
        part_numbers: &[usize],
        options: PackOptions,
    ) -> Vec<PackedPart> {
        self.options = options;
        let mut parts = vec![PackedPart::default(); part_numbers.len()];
        let mut remainder = self.place_in_preferred_parts(tree, part_numbers, &mut parts);
        for (index, part) in parts.iter_mut().enumerate() {
            self.part_builder.start(part_numbers[index], &part.leaves);
            if let Some(node) = remainder.take() {
                let is_last_part = index + 1 == part_numbers.len();
                if is_last_part {
                    self.part_builder.add(&node);
                } else if !self.try_take_whole(&node) {
                    remainder = self.take_piece(&node, options.gaps);
                }
            }
            *part = self.part_builder.finish();
        }
        parts
    }

    /// Gives each part the leaves that prefer it, as far as they fit. Returns the remaining tree.
    fn place_in_preferred_parts(
        &mut self,
        tree: &Rc<Node>,
        part_numbers: &[usize],
        parts: &mut [PackedPart],
    ) -> Option<Rc<Node>> {
        let round = self.round;
        let has_paid_setup = |&number: &usize| !round.preloads[number].groups.is_empty();
        if !part_numbers.iter().any(has_paid_setup) {
            return Some(tree.clone());
        }

        let mut preferences = Vec::new();
        tree.visit_leaves(&mut |leaf| {
            if let Some(preferred_part) = round.preferred_parts[leaf] {
                preferences.push((preferred_part, leaf));
            }
        });
        preferences.sort_unstable();
        self.part_builder.steps += 8 * preferences.len();

        let mut placed = HashSet::new();
        for (part, &number) in parts.iter_mut().zip(part_numbers) {
            self.part_builder.start(number, &[]);
            if !self.deviates() {
                let start = preferences.partition_point(|&(preferred, _)| preferred < number);
                let end = preferences.partition_point(|&(preferred, _)| preferred <= number);
                for &(_, leaf) in &preferences[start..end] {
                    if self.try_take_whole(&round.leaves[leaf]) {
                        placed.insert(leaf);
                    }
                }
            }
            *part = self.part_builder.finish();
        }
        self.node_builder.without(tree, &placed)
    }

    /// Adds the node to the current part if it fits, and returns whether it did so.
    fn try_take_whole(&mut self, node: &Node) -> bool {
        self.part_builder.steps += 1;
        // The first comparison is cheap, and usually saves adding up the set-up.
        let fits = node.seconds <= self.room()
            && node.seconds + self.part_builder.unpaid_setup(node) <= self.room();
        // An item that is too long for any part gets a part to itself.
        let is_oversized_item = node.is_leaf() && node.size > self.options.capacity;
        if fits || (is_oversized_item && self.is_part_empty()) {
            self.part_builder.add(node);
            return true;
        }
        false
    }

    /// Takes as much as fits of a node that does not fit whole. Returns the remainder.
    fn take_piece(&mut self, node: &Rc<Node>, gaps: Gaps) -> Option<Rc<Node>> {
        let nothing_fits = node.min_leaf_seconds > self.room() && !self.is_part_empty();
        if node.is_leaf() || nothing_fits {
            return Some(node.clone());
        }
        let mut remaining = Vec::with_capacity(node.children.len());
        for child in &node.children {
            if let Some(remainder) = self.take_from_child(child) {
                remaining.push(remainder);
            }
        }
        // Children that were skipped at random get a second try.
        if self.options.noise > 0.0 {
            remaining.retain(|child| !self.try_take_whole(child));
        }
        if gaps == Gaps::Fill {
            self.fill_gap(&mut remaining);
        }
        self.part_builder.steps += remaining.len() + node.groups.len() / 8;
        self.node_builder.rebuild(node, remaining)
    }

    /// Takes all, some or none of a child of the node that is being split. Returns the remainder.
    fn take_from_child(&mut self, child: &Rc<Node>) -> Option<Rc<Node>> {
        if child.kind == NodeKind::Bundle {
            return self.take_from_bundle(child);
        }
        if self.deviates() {
            return Some(child.clone());
        }
        if self.try_take_whole(child) {
            return None;
        }
        // A subtree that must be split anyway is split while the part still has much room, so that
        // it ends up in few pieces.
        let must_be_split = child.size > self.options.capacity;
        if self.has_much_room() && (must_be_split || self.deviates()) {
            return self.take_piece(child, self.options.gaps);
        }
        Some(child.clone())
    }

    fn take_from_bundle(&mut self, bundle: &Rc<Node>) -> Option<Rc<Node>> {
        if !self.has_much_room() && self.is_every_child_too_large(bundle) {
            return Some(bundle.clone());
        }
        self.take_piece(bundle, Gaps::Leave)
    }

    fn is_every_child_too_large(&self, bundle: &Node) -> bool {
        if bundle.min_leaf_seconds > self.room() {
            return true;
        }
        let paid_setup = bundle.size - bundle.seconds - self.part_builder.unpaid_setup(bundle);
        bundle.min_child_size - paid_setup > self.room()
    }

    /// Fills the current part with pieces of these nodes, and leaves their remainders in the list.
    fn fill_gap(&mut self, nodes: &mut Vec<Rc<Node>>) {
        let mut remainders = Vec::new();
        for _ in 0..MAX_SPLITS_PER_GAP {
            if self.room() <= self.options.capacity * NEGLIGIBLE_GAP {
                break;
            }
            self.part_builder.steps += nodes.len();
            let Some(index) = self.cheapest_to_split(nodes) else {
                break;
            };
            let node = nodes.remove(index);
            if let Some(remainder) = self.take_piece(&node, Gaps::Fill) {
                remainders.push(remainder);
            }
        }
        nodes.append(&mut remainders);
    }

    /// Of the inner nodes that have a leaf short enough for the gap, finds the one whose split
    /// repeats the least set-up.
    fn cheapest_to_split(&mut self, nodes: &[Rc<Node>]) -> Option<usize> {
        let room = self.room();
        let mut cheapest: Option<usize> = None;
        for (index, node) in nodes.iter().enumerate() {
            let can_fill_gap = !node.is_leaf() && node.min_leaf_seconds <= room;
            if !can_fill_gap || self.deviates() {
                continue;
            }
            if cheapest.is_none_or(|best| node.min_leaf_setup < nodes[best].min_leaf_setup) {
                cheapest = Some(index);
            }
        }
        cheapest
    }

    /// Decides at random whether to deviate from the greedy choice.
    fn deviates(&mut self) -> bool {
        self.random.chance(self.options.noise)
    }

    /// The seconds that are left in the current part.
    fn room(&self) -> f64 {
        self.options.capacity - self.part_builder.part.seconds
    }

    fn has_much_room(&self) -> bool {
        self.is_part_empty() || self.room() > self.options.capacity / 2.0
    }

    /// Whether the current part has received nothing in this round.
    fn is_part_empty(&self) -> bool {
        self.part_builder.part.leaves.is_empty()
    }
}
