//! The entry points of the balancer: divide a workload, or find how many parts meet a target.

use super::lower_bound::LowerBounds;
use super::round::Round;
use super::workload::{ItemIndex, ROUNDING_ERROR, Workload};
use super::{greedy, search};

/// The most parts that a plan can have.
pub const MAX_PARTS: usize = 4096;

/// A workload that has been divided into parts.
#[derive(Clone, Debug, PartialEq)]
pub struct Balanced {
    /// The items of each part, in ascending order.
    pub parts: Vec<Vec<ItemIndex>>,
    /// The length of each part, in seconds.
    pub estimates: Vec<f64>,
    /// No plan has a longest part that is shorter than this.
    pub lower_bound: f64,
    /// The item that sets the lower bound, if a single one does.
    pub bound_by: Option<ItemIndex>,
}

/// The reason why no number of parts meets a target.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreachable {
    pub seconds: f64,
    /// The item that takes `seconds` by itself, with its set-up. `None` means that the longest of
    /// [`MAX_PARTS`] parts takes that long.
    pub item: Option<ItemIndex>,
}

impl Balanced {
    /// The length of the longest part.
    pub fn longest(&self) -> f64 {
        longest(&self.estimates)
    }
}

impl Workload {
    /// Divides the items into `part_count` parts, which must be from 1 to [`MAX_PARTS`].
    pub fn balance(&self, part_count: usize) -> Balanced {
        let bounds = LowerBounds::new(self, self.items.indices());
        let lower_bound = bounds.for_parts(part_count);

        // Items with a guessed time get a round of their own. If they were planned together with
        // the recorded ones, a single new test would move half of those.
        let (recorded, guessed): (Vec<_>, Vec<_>) = self
            .items
            .indices()
            .partition(|&item| self.items[item].recorded);
        let mut parts = vec![Vec::new(); part_count];
        if !recorded.is_empty() {
            self.place_recorded(&recorded, &mut parts);
        }
        if !guessed.is_empty() {
            self.place_guessed(&guessed, lower_bound, &mut parts);
        }

        let estimates: Vec<f64> = parts
            .iter()
            .map(|part| self.load_of(part).seconds)
            .collect();
        let bound_by = bounds
            .slowest_item()
            .filter(|slowest| slowest.seconds >= lower_bound)
            .map(|slowest| slowest.item);
        Balanced {
            // The bound adds the same times in another order, so its last digit can be higher.
            lower_bound: lower_bound.min(longest(&estimates)),
            bound_by,
            parts,
            estimates,
        }
    }

    fn place_recorded(&self, items: &[ItemIndex], parts: &mut [Vec<ItemIndex>]) {
        let lower_bound = LowerBounds::new(self, items.iter().copied()).for_parts(parts.len());
        let round = Round::new(self, items, parts);
        let packed = search::shortest_plan(&round, lower_bound);
        for (part, packed) in parts.iter_mut().zip(&packed) {
            round.add_items(&packed.leaves, part);
        }
    }

    fn place_guessed(&self, items: &[ItemIndex], lower_bound: f64, parts: &mut [Vec<ItemIndex>]) {
        let round = Round::new(self, items, parts);
        let searched = search::shortest_plan(&round, lower_bound);
        let packed = greedy::prefer_contiguous(&round, searched);
        for (part, packed) in parts.iter_mut().zip(&packed) {
            round.add_items(&packed.leaves, part);
        }
    }

    /// The smallest number of parts for which no part is estimated to exceed `target_seconds`.
    pub fn fewest_parts(&self, target_seconds: f64) -> Result<usize, Unreachable> {
        let target = target_seconds * (1.0 + ROUNDING_ERROR);
        let bounds = LowerBounds::new(self, self.items.indices());
        if let Some(slowest) = bounds.slowest_item()
            && slowest.seconds > target
        {
            return Err(Unreachable {
                seconds: slowest.seconds,
                item: Some(slowest.item),
            });
        }

        // Plans nearly always reach the lower bound. The search therefore starts at the first count
        // that the bound allows, goes up in doubling steps, and bisects only the last step.
        let mut too_few = last_too_few(0, MAX_PARTS, |count| bounds.for_parts(count) > target);
        let mut step = 1;
        loop {
            let count = (too_few + step).min(MAX_PARTS);
            let seconds = self.balance(count).longest();
            if seconds <= target {
                let misses_target = |count| self.balance(count).longest() > target;
                return Ok(last_too_few(too_few, count, misses_target) + 1);
            }
            if count == MAX_PARTS {
                return Err(Unreachable {
                    seconds,
                    item: None,
                });
            }
            too_few = count;
            step *= 2;
        }
    }
}

/// A binary search over the part counts strictly between `too_few` and `enough`. Returns the last
/// count that is too few, which is `too_few` itself if all of them suffice.
fn last_too_few(too_few: usize, enough: usize, is_too_few: impl Fn(usize) -> bool) -> usize {
    let counts: Vec<usize> = (too_few + 1..enough).collect();
    too_few + counts.partition_point(|&count| is_too_few(count))
}

fn longest(lengths: &[f64]) -> f64 {
    lengths.iter().copied().fold(0.0, f64::max)
}
