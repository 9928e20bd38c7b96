//! Adds items to a part, and keeps track of the part's length and of the set-up that it has paid.

use index_vec::{IndexVec, index_vec};

use super::node::{LeafIndex, Node, NodeKind, RoundGroup};
use super::round::Round;
use super::workload::total_setup;

/// Each further GPU count in a part costs a new worker, which weighs as much as this many groups.
const GROUPS_PER_NEW_WORKER: usize = 20;

/// What a round adds to one part.
#[derive(Clone, Default)]
pub struct PackedPart {
    pub leaves: Vec<LeafIndex>,
    /// The length of the whole part, including what it held before the round.
    pub seconds: f64,
    /// The set-up time that the leaves add.
    pub setup_seconds: f64,
    /// The number of groups that the leaves add, plus a penalty for mixing GPU counts.
    pub fragmentation: usize,
}

/// The length of the longest part.
pub fn longest(parts: &[PackedPart]) -> f64 {
    parts.iter().map(|part| part.seconds).fold(0.0, f64::max)
}

/// Builds one part at a time: [`Self::start`], any number of [`Self::add`], [`Self::finish`].
pub struct PartBuilder<'a> {
    round: &'a Round,
    /// The generation in which each group was last set up. Comparing generations saves clearing
    /// this vector for each part.
    paid_in_generation: IndexVec<RoundGroup, u64>,
    /// The number of parts that have been started.
    generation: u64,
    /// The distinct GPU counts of the current part's leaves.
    gpu_counts: Vec<u32>,
    /// The part that is being built.
    pub part: PackedPart,
    /// The work that the search has done so far. It is a deterministic substitute for a clock.
    pub steps: usize,
}

impl<'a> PartBuilder<'a> {
    pub fn new(round: &'a Round) -> Self {
        Self {
            round,
            paid_in_generation: index_vec![0; round.setup.len()],
            generation: 0,
            gpu_counts: Vec::new(),
            part: PackedPart::default(),
            steps: 0,
        }
    }

    /// Starts the part with this number, with its preload and these leaves in it.
    pub fn start(&mut self, part_number: usize, leaves: &[LeafIndex]) {
        let round = self.round;
        let preload = &round.preloads[part_number];
        self.generation += 1;
        self.gpu_counts.clear();
        self.steps += 1 + preload.groups.len();
        for &group in &preload.groups {
            self.paid_in_generation[group] = self.generation;
        }
        self.part = PackedPart {
            seconds: preload.seconds,
            ..PackedPart::default()
        };
        for &leaf in leaves {
            self.add(&round.leaves[leaf]);
        }
    }

    pub fn finish(&mut self) -> PackedPart {
        std::mem::take(&mut self.part)
    }

    /// The set-up time that adding this node would add to the current part.
    pub fn unpaid_setup(&self, node: &Node) -> f64 {
        let unpaid_groups = node.groups.iter().filter(|&&group| !self.has_paid(group));
        total_setup(unpaid_groups, &self.round.setup)
    }

    /// Adds all leaves of the node to the current part.
    pub fn add(&mut self, node: &Node) {
        self.steps += 1;
        let NodeKind::Leaf(leaf) = node.kind else {
            for child in &node.children {
                self.add(child);
            }
            return;
        };
        self.part.leaves.push(leaf);
        self.part.seconds += node.seconds;
        self.add_gpu_count(self.round.gpus[leaf]);
        for &group in &node.groups {
            if !self.has_paid(group) {
                self.pay(group);
            }
        }
    }

    fn add_gpu_count(&mut self, gpus: u32) {
        if self.gpu_counts.contains(&gpus) {
            return;
        }
        if !self.gpu_counts.is_empty() {
            self.part.fragmentation += GROUPS_PER_NEW_WORKER;
        }
        self.gpu_counts.push(gpus);
    }

    fn has_paid(&self, group: RoundGroup) -> bool {
        self.paid_in_generation[group] == self.generation
    }

    fn pay(&mut self, group: RoundGroup) {
        self.paid_in_generation[group] = self.generation;
        self.part.seconds += self.round.setup[group];
        self.part.setup_seconds += self.round.setup[group];
        self.part.fragmentation += 1;
    }
}
