//! The search for a short plan: a binary search on the capacity of the parts, then a local search
//! that shortens the plan, and then another that tidies it.

use std::rc::Rc;

use super::greedy;
use super::nesting::Nesting;
use super::node::{LeafIndex, Node};
use super::objective::{Objective, Score, TOLERANCE};
use super::pack::{Gaps, PackOptions, Packer};
use super::part_builder::{PackedPart, longest};
use super::round::Round;

/// The relative precision that is enough for a binary search which has already reached the goal.
const COARSE_TOLERANCE: f64 = 0.01;
/// The number of packings that the local search tries on each tree. Building a tree costs more
/// than packing it, so each tree is used several times.
const PACKINGS_PER_TREE: usize = 6;

/// The number of steps that one phase of the search may take.
struct StepBudget {
    fixed: usize,
    per_item: usize,
}

const BINARY_SEARCH_BUDGET: StepBudget = StepBudget {
    fixed: 1_000_000,
    per_item: 20,
};
const SHORTEN_BUDGET: StepBudget = StepBudget {
    fixed: 1_500_000,
    per_item: 20,
};
const TIDY_BUDGET: StepBudget = StepBudget {
    fixed: 200_000,
    per_item: 10,
};

/// Returns what each part receives in the round.
///
/// `lower_bound` is a length that no plan can beat.
pub fn shortest_plan(round: &Round, lower_bound: f64) -> Vec<PackedPart> {
    let mut search = Search {
        round,
        nestings: Nesting::candidates(round),
        packer: Packer::new(round),
        goal: goal(round, lower_bound),
        plan: Vec::new(),
    };
    search.find_starting_plan();
    if round.part_count() > 1 {
        search.shorten();
        search.restart_from_greedy_if_shorter();
        search.tidy();
    }
    search.plan
}

/// The length at which a plan is as good as the shortest possible one.
fn goal(round: &Round, lower_bound: f64) -> f64 {
    let preloaded_seconds: f64 = round.preloads.iter().map(|preload| preload.seconds).sum();
    let new_seconds: f64 = round.leaves.iter().map(|leaf| leaf.seconds).sum();
    let mean = (preloaded_seconds + new_seconds) / round.part_count() as f64;
    let mut bound = lower_bound.max(mean);
    for preload in &round.preloads {
        bound = bound.max(preload.seconds);
    }
    bound * (1.0 + TOLERANCE)
}

struct Search<'a> {
    round: &'a Round,
    nestings: Vec<Nesting<'a>>,
    packer: Packer<'a>,
    /// A plan of this length is as good as the shortest possible one.
    goal: f64,
    /// The best plan so far, by part number. It is empty until the first packing.
    plan: Vec<PackedPart>,
}

impl Search<'_> {
    fn steps(&self) -> usize {
        self.packer.part_builder.steps
    }

    /// The step count at which a phase that starts now must stop.
    fn deadline(&self, budget: StepBudget) -> usize {
        self.steps() + budget.fixed + budget.per_item * self.round.leaves.len()
    }

    fn misses_goal(&self) -> bool {
        longest(&self.plan) > self.goal
    }

    fn replace_parts(&mut self, part_numbers: &[usize], parts: Vec<PackedPart>) {
        for (&number, part) in part_numbers.iter().zip(parts) {
            self.plan[number] = part;
        }
    }

    // Binary search

    fn find_starting_plan(&mut self) {
        self.search_each_nesting(f64::INFINITY);
        // Long items may pack better when they are placed apart from their groups.
        let long_seconds = self.goal / 8.0;
        let is_long = |leaf: &Rc<Node>| leaf.seconds > long_seconds;
        if self.misses_goal() && self.round.leaves.iter().any(is_long) {
            self.search_each_nesting(long_seconds);
        }
    }

    fn search_each_nesting(&mut self, detach_above: f64) {
        let leaves: Vec<LeafIndex> = self.round.leaves.indices().collect();
        for index in 0..self.nestings.len() {
            let builder = &mut self.packer.node_builder;
            if let Some(tree) = self.nestings[index].tree(builder, &leaves, detach_above) {
                self.search_capacity(&tree);
            }
        }
    }

    /// Searches for the smallest capacity at which the tree packs without overflow. Where a single
    /// long item sets the goal, that capacity is below the goal.
    fn search_capacity(&mut self, tree: &Rc<Node>) {
        let deadline = self.deadline(BINARY_SEARCH_BUDGET);
        let part_count = self.round.part_count() as f64;
        let mut low = 0.0;
        let mut high = f64::INFINITY;
        let mut capacity = self.goal;
        let mut step_factor = 1.0;
        loop {
            let overflow = self.try_capacity(tree, capacity, Gaps::Fill);
            if overflow > 0.0 {
                low = capacity;
            } else {
                high = capacity;
            }

            let has_reached_goal = high <= self.goal;
            let tolerance = if has_reached_goal {
                COARSE_TOLERANCE
            } else {
                TOLERANCE
            };
            let precision = capacity * tolerance;
            let is_tight_fit = overflow <= 0.0 && -overflow / part_count <= precision;
            if high - low <= precision || is_tight_fit {
                break;
            }
            // The first two guesses are too far off to stop at, however costly a packing is.
            let is_past_first_guesses = step_factor > 2.0;
            if self.steps() > deadline && (is_past_first_guesses || has_reached_goal) {
                return;
            }

            // Spreading the overflow over all parts is usually a better guess than the middle of
            // the interval. The step grows each time, in case it is not.
            step_factor *= 1.5;
            let step = (overflow.abs() / part_count).max(precision);
            let guess = capacity + step.copysign(overflow) * step_factor;
            let middle = (low + high) / 2.0;
            capacity = if overflow > 0.0 {
                guess.min(middle)
            } else {
                guess.max(middle)
            };
        }
        // A packing that splits no group to fill a gap may be just as short, with less set-up.
        self.try_capacity(tree, high.max(self.goal), Gaps::Leave);
    }

    /// Packs the tree into all parts, and keeps the result if it is the best plan so far.
    ///
    /// Returns the overflow: the seconds by which the last part exceeds the capacity. The overflow
    /// is negative if that part has room left.
    fn try_capacity(&mut self, tree: &Rc<Node>, capacity: f64, gaps: Gaps) -> f64 {
        let preloads = &self.round.preloads;
        let mut part_numbers: Vec<usize> = (0..preloads.len()).collect();
        part_numbers.sort_by(|&a, &b| preloads[a].seconds.total_cmp(&preloads[b].seconds));
        let options = PackOptions {
            capacity,
            gaps,
            noise: 0.0,
        };
        let parts = self.packer.pack(tree, &part_numbers, options);

        let overflow = match parts.last() {
            Some(last) if !last.leaves.is_empty() => last.seconds - capacity,
            _ => -capacity,
        };
        if self.plan.is_empty() || Score::of(&parts, self.goal) < Score::of(&self.plan, self.goal) {
            self.plan.resize(part_numbers.len(), PackedPart::default());
            self.replace_parts(&part_numbers, parts);
        }
        overflow
    }

    // Local search

    /// Shortens the plan until it reaches the goal, stops improving, or runs out of steps.
    fn shorten(&mut self) {
        let deadline = self.deadline(SHORTEN_BUDGET);
        let mut best_length = longest(&self.plan);
        let mut tries_without_gain = 0.0;
        while self.misses_goal()
            && tries_without_gain < self.patience(best_length)
            && self.steps() < deadline
        {
            self.repack_some_parts(Objective::Shorten);
            tries_without_gain += 1.0;
            let length = longest(&self.plan);
            if length < best_length * (1.0 - TOLERANCE) {
                best_length = length;
                tries_without_gain = 0.0;
            }
        }
    }

    /// The number of fruitless tries after which [`Self::shorten`] gives up. The less there is to
    /// gain, the sooner it does so.
    fn patience(&self, plan_length: f64) -> f64 {
        let max_tries = (20 * self.round.leaves.len()).min(1000) as f64;
        let possible_gain = plan_length / self.goal - 1.0;
        (possible_gain * 1e5).max(100.0).min(max_tries)
    }

    fn restart_from_greedy_if_shorter(&mut self) {
        if !self.misses_goal() {
            return;
        }
        let greedy_plan = greedy::longest_first(self.round);
        if longest(&greedy_plan) * (1.0 + TOLERANCE) < longest(&self.plan) {
            self.plan = greedy_plan;
            self.shorten();
        }
    }

    /// Reunites groups whose split does not shorten the plan, and evens out the shorter parts.
    fn tidy(&mut self) {
        let deadline = self.deadline(TIDY_BUDGET);
        let max_length = longest(&self.plan).max(self.goal);
        let patience = (10 * self.plan.len()).min(4 * self.round.leaves.len());
        let mut tries_without_gain = 0;
        while tries_without_gain < patience && self.steps() < deadline {
            if self.repack_some_parts(Objective::Tidy { max_length }) {
                tries_without_gain = 0;
            } else {
                tries_without_gain += 1;
            }
        }
    }

    /// One move of the local search: packs the items of a few parts again in several random ways,
    /// and keeps the best. Returns whether the objective accepted any new packing.
    fn repack_some_parts(&mut self, objective: Objective) -> bool {
        let part_numbers = self.pick_parts();
        let mut best: Vec<PackedPart> = part_numbers
            .iter()
            .map(|&number| self.plan[number].clone())
            .collect();
        let Some(tree) = self.random_tree(&best) else {
            return false;
        };
        let preloaded_seconds: f64 = part_numbers
            .iter()
            .map(|&number| self.round.preloads[number].seconds)
            .sum();
        let mean_length = (tree.size + preloaded_seconds) / part_numbers.len() as f64;

        let mut has_changed = false;
        for _ in 0..PACKINGS_PER_TREE {
            let options = self.random_options(objective, &best, mean_length);
            let parts = self.packer.pack(&tree, &part_numbers, options);
            if objective.accepts(&parts, &best) {
                best = parts;
                has_changed = true;
            }
        }
        self.replace_parts(&part_numbers, best);
        has_changed
    }

    /// Picks two to four parts in random order. The longest and the shortest are picked most often.
    fn pick_parts(&mut self) -> Vec<usize> {
        let random = &mut self.packer.random;
        let plan = &self.plan;
        let by_length = |a: &usize, b: &usize| plan[*a].seconds.total_cmp(&plan[*b].seconds);
        let count = (2 + random.below(5) / 2).min(plan.len());

        let mut picked = Vec::new();
        if let Some(longest_part) = (0..plan.len()).max_by(by_length)
            && random.chance(0.5)
        {
            picked.push(longest_part);
        }
        if let Some(shortest_part) = (0..plan.len()).min_by(by_length)
            && random.chance(0.3)
        {
            picked.push(shortest_part);
        }
        picked.dedup();
        while picked.len() < count {
            let number = random.below(plan.len());
            if !picked.contains(&number) {
                picked.push(number);
            }
        }
        picked.rotate_left(random.below(count));
        picked
    }

    /// Builds a tree of these parts' leaves with a random nesting. Half of the time, the longer
    /// leaves are detached from their groups. Returns `None` if the parts have no leaves.
    fn random_tree(&mut self, parts: &[PackedPart]) -> Option<Rc<Node>> {
        let leaves: Vec<LeafIndex> = parts
            .iter()
            .flat_map(|part| part.leaves.iter().copied())
            .collect();
        let packer = &mut self.packer;
        packer.part_builder.steps += 4 * leaves.len() + self.plan.len();
        let detach_above = if packer.random.chance(0.5) {
            f64::INFINITY
        } else {
            longest(parts) * packer.random.fraction() / 4.0
        };
        let nesting = &self.nestings[packer.random.below(self.nestings.len())];
        nesting.tree(&mut packer.node_builder, &leaves, detach_above)
    }

    /// Draws options with a capacity between `mean_length` and the most that the objective allows.
    fn random_options(
        &mut self,
        objective: Objective,
        current: &[PackedPart],
        mean_length: f64,
    ) -> PackOptions {
        let random = &mut self.packer.random;
        let max_capacity = objective.max_capacity(current);
        let slack = (max_capacity - mean_length).max(0.0);
        // Clamping gives each end of the range a sixth of the draws.
        let tightness = (random.fraction() * 1.5 - 0.25).clamp(0.0, 1.0);
        let gaps = if random.chance(objective.probability_of_filling_gaps()) {
            Gaps::Fill
        } else {
            Gaps::Leave
        };
        PackOptions {
            capacity: max_capacity - slack * tightness,
            gaps,
            noise: random.fraction() * 0.5,
        }
    }
}
