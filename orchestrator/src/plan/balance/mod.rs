//! Shares tests among parts so that the longest part is short. A part pays once for each group that it touches.
//!
//! `tree` nests tests by their groups, `pack` fills parts from a tree, `search` tries many packings, and `bound`
//! says when to stop. Effort is counted in steps, chance is seeded, and floats meet only `+ - * /` and rounding,
//! so equal inputs give the same plan on every machine.

mod bound;
mod dice;
mod job;
mod pack;
mod plain;
mod search;
#[cfg(test)]
mod tests;
mod tree;

use bound::Bounds;
use job::{Base, Job};

pub const MAX_PARTS: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub seconds: f64,
    pub recorded: bool,
    /// Indexes into the set-up times, in any order. List a group that costs nothing too: it is kept together.
    pub groups: Vec<u32>,
    pub gpus: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Balanced {
    /// Indexes of items, ascending.
    pub parts: Vec<Vec<usize>>,
    pub estimates: Vec<f64>,
    /// No plan has a shorter longest part.
    pub lower_bound: f64,
    /// The item that sets the bound, if one does.
    pub bound_by: Option<usize>,
}

/// Why no number of parts meets a target.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreachable {
    pub seconds: f64,
    /// The item that alone takes `seconds`, set-up included. Without one, `MAX_PARTS` parts take that long.
    pub item: Option<usize>,
}

/// `parts` is from 1 to `MAX_PARTS`.
pub fn balance(items: &[Item], setup: &[f64], parts: usize) -> Balanced {
    let (recorded, guessed): (Vec<usize>, Vec<usize>) =
        (0..items.len()).partition(|&index| items[index].recorded);
    let bounds = Bounds::new(items.iter(), setup);
    let lower_bound = bounds.longest_part(parts);

    let mut members = vec![Vec::new(); parts];
    if !recorded.is_empty() {
        let bound =
            Bounds::new(recorded.iter().map(|&index| &items[index]), setup).longest_part(parts);
        let job = Job::new(items, &recorded, setup, vec![Base::default(); parts]);
        job.deliver(search::shortest(&job, bound), &mut members);
    }
    // Planned along with the rest, one new test would move half of them.
    if !guessed.is_empty() {
        let job = Job::new(
            items,
            &guessed,
            setup,
            members
                .iter()
                .map(|part| Base::of(items, part, setup))
                .collect(),
        );
        job.deliver(
            plain::in_order_if_as_good(&job, search::shortest(&job, lower_bound)),
            &mut members,
        );
    }

    let estimates: Vec<f64> = members
        .iter()
        .map(|part| Base::of(items, part, setup).seconds)
        .collect();
    let bound_by = bounds
        .slowest()
        .filter(|&(_, seconds)| seconds >= lower_bound)
        .map(|(index, _)| index);
    // Sums taken in another order can differ in the last digit.
    Balanced {
        lower_bound: lower_bound.min(longest(&estimates)),
        bound_by,
        parts: members,
        estimates,
    }
}

/// The fewest parts whose longest is estimated to take `target_seconds` at most.
pub fn fewest_parts(
    items: &[Item],
    setup: &[f64],
    target_seconds: f64,
) -> Result<usize, Unreachable> {
    let target = target_seconds * (1.0 + ROUNDING);
    let bounds = Bounds::new(items.iter(), setup);
    if let Some((item, seconds)) = bounds.slowest().filter(|&(_, seconds)| seconds > target) {
        return Err(Unreachable {
            seconds,
            item: Some(item),
        });
    }
    let counts: Vec<usize> = (1..=MAX_PARTS).collect();
    let length = |parts| longest(&balance(items, setup, parts).estimates);
    // The bound is nearly always met, so step up from it, and bisect only the last step.
    let mut too_few =
        counts[..MAX_PARTS - 1].partition_point(|&parts| bounds.longest_part(parts) > target);
    let mut step = 1;
    loop {
        let parts = (too_few + step).min(MAX_PARTS);
        let seconds = length(parts);
        if seconds <= target {
            return Ok(too_few
                + 1
                + counts[too_few..parts - 1].partition_point(|&parts| length(parts) > target));
        }
        if parts == MAX_PARTS {
            return Err(Unreachable {
                seconds,
                item: None,
            });
        }
        (too_few, step) = (parts, step * 2);
    }
}

/// The share by which a sum of floats may be off.
const ROUNDING: f64 = 1e-12;

fn longest(seconds: &[f64]) -> f64 {
    seconds.iter().copied().fold(0.0, f64::max)
}

fn distinct(groups: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut groups: Vec<u32> = groups.into_iter().collect();
    groups.sort_unstable();
    groups.dedup();
    groups
}

fn cost(groups: &[u32], setup: &[f64]) -> f64 {
    groups
        .iter()
        .fold(0.0, |sum, &group| sum + setup[group as usize])
}
