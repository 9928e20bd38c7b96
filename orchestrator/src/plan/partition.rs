//! Runs the balancer on a workload, and turns its result into parts with test ids.

use std::time::Duration;

use super::balance::{ItemIndex, Workload};
use super::format::{Part, Partition};
use crate::project::config::StageParts;
use crate::project::config::stage::StageConfig;

/// How many parts to divide the tests into.
#[derive(Clone, Copy, Debug)]
pub enum Parts {
    Exactly(usize),
    /// The fewest parts that are each estimated to finish within this time.
    Within(Duration),
    /// As `Within`, but if the time cannot be met, the fewest parts that come as close as any do.
    /// One test that has grown slow then does not stop a whole pipeline from being planned.
    PreferablyWithin(Duration),
}

impl Parts {
    /// What the stage's own `parts` and `target` ask for.
    pub fn of_stage(stage: &StageConfig) -> Self {
        match stage.parts {
            StageParts::Exactly(count) => Self::Exactly(count as usize),
            StageParts::Auto => Self::PreferablyWithin(stage.target.unwrap_or_default().0),
        }
    }
}

/// No number of parts meets the target of [`Parts::Within`].
pub struct MissedTarget {
    pub target_seconds: f64,
    /// The shortest time that can be reached.
    pub best_seconds: f64,
    /// The test that takes `best_seconds` by itself, with its set-up. `None` means that the largest
    /// possible number of parts is not enough.
    pub slow_test: Option<String>,
}

/// Divides the workload into parts.
///
/// `id_of_item` returns the id of an item's first test. `ids_of_part` returns the ids of all tests
/// of a part's items, in the order in which they are to run.
pub fn divide_into_parts(
    workload: &Workload,
    parts: Parts,
    id_of_item: impl Fn(ItemIndex) -> String,
    ids_of_part: impl Fn(&[ItemIndex]) -> Vec<String>,
) -> Result<Partition, MissedTarget> {
    let part_count = match parts {
        Parts::Exactly(count) => count,
        Parts::Within(target) => {
            let target_seconds = target.as_secs_f64();
            workload
                .fewest_parts(target_seconds)
                .map_err(|unreachable| MissedTarget {
                    target_seconds,
                    best_seconds: unreachable.seconds,
                    slow_test: unreachable.item.map(&id_of_item),
                })?
        }
        Parts::PreferablyWithin(target) => closest_part_count(workload, target.as_secs_f64()),
    };
    let balanced = workload.balance(part_count);
    let mut parts = Vec::new();
    for (number, items) in balanced.parts.iter().enumerate() {
        let estimate = balanced.estimates[number];
        parts.push(Part::new(number, estimate, ids_of_part(items)));
    }
    let bound_by = balanced.bound_by.map(id_of_item);
    Ok(Partition::new(parts, balanced.lower_bound, bound_by))
}

/// The fewest parts that meet the target, or else the shortest time that can be reached.
fn closest_part_count(workload: &Workload, mut target_seconds: f64) -> usize {
    loop {
        match workload.fewest_parts(target_seconds) {
            Ok(count) => return count,
            Err(unreachable) => target_seconds = unreachable.seconds,
        }
    }
}
