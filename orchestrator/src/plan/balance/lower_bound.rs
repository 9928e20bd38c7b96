//! Lower bounds on the length of the longest part, which no plan can beat.

use index_vec::{IndexVec, index_vec};

use super::workload::{
    GroupIndex, ItemIndex, ROUNDING_ERROR, Workload, sorted_distinct, total_setup,
};

const BISECTION_STEPS: usize = 50;

/// The total time of each group's items, or `None` for a group that has no items.
type WorkOfGroup = IndexVec<GroupIndex, Option<f64>>;

/// The figures of a set of items from which the bound for any number of parts follows.
pub struct LowerBounds {
    /// Element `k` is the total time of the `k` longest items.
    prefix_sums: Vec<f64>,
    /// The groups that have items and a set-up time above zero.
    groups: Vec<GroupTimes>,
    slowest_item: Option<SlowestItem>,
}

struct GroupTimes {
    setup: f64,
    /// The total time of the group's items.
    work: f64,
}

/// The item that takes longest in a part of its own.
#[derive(Clone, Copy)]
pub struct SlowestItem {
    pub item: ItemIndex,
    /// The item's time, with the set-up of its groups.
    pub seconds: f64,
}

impl LowerBounds {
    /// The bounds for these items of the workload.
    pub fn new(workload: &Workload, items: impl Iterator<Item = ItemIndex>) -> Self {
        let mut work_of_group: WorkOfGroup = index_vec![None; workload.setup.len()];
        let mut times = Vec::new();
        let mut slowest_item: Option<SlowestItem> = None;
        for index in items {
            let item = &workload.items[index];
            let groups = sorted_distinct(item.groups.iter().copied());
            for &group in &groups {
                *work_of_group[group].get_or_insert(0.0) += item.seconds;
            }
            let seconds_alone = item.seconds + total_setup(&groups, &workload.setup);
            if slowest_item.is_none_or(|slowest| seconds_alone > slowest.seconds) {
                slowest_item = Some(SlowestItem {
                    item: index,
                    seconds: seconds_alone,
                });
            }
            times.push(item.seconds);
        }
        Self {
            prefix_sums: prefix_sums_longest_first(times),
            groups: groups_with_setup(workload, &work_of_group),
            slowest_item,
        }
    }

    /// `None` if there are no items.
    pub fn slowest_item(&self) -> Option<SlowestItem> {
        self.slowest_item
    }

    /// The lower bound for a plan with this many parts.
    pub fn for_parts(&self, part_count: usize) -> f64 {
        let total_seconds = self.total_seconds(f64::INFINITY);
        let mean = total_seconds / part_count as f64;
        let bound_by_several_items = self.pigeonhole_bound(part_count).max(mean);
        let mut low = self.slowest_item.map_or(0.0, |slowest| slowest.seconds);
        if bound_by_several_items > low * (1.0 + ROUNDING_ERROR) {
            low = bound_by_several_items;
        }

        // Shorter parts repeat more set-up. A binary search finds the least length at which the
        // parts together still have room for everything.
        let has_room = |length: f64| {
            self.total_seconds(length) <= length * part_count as f64 * (1.0 + ROUNDING_ERROR)
        };
        if has_room(low) {
            return low;
        }
        let mut high = total_seconds;
        for _ in 0..BISECTION_STEPS {
            let middle = (low + high) / 2.0;
            if has_room(middle) {
                high = middle;
            } else {
                low = middle;
            }
        }
        low
    }

    /// Of the `k * part_count + 1` longest items, some part must hold `k + 1`. That part takes at
    /// least as long as the `k + 1` shortest of them.
    fn pigeonhole_bound(&self, part_count: usize) -> f64 {
        let mut bound: f64 = 0.0;
        for (k, end) in (1..self.prefix_sums.len()).step_by(part_count).enumerate() {
            bound = bound.max(self.prefix_sums[end] - self.prefix_sums[end - k - 1]);
        }
        bound
    }

    /// The least time that all parts together take if none may be longer than `max_length`. A group
    /// that is too long for one part must be set up in several.
    fn total_seconds(&self, max_length: f64) -> f64 {
        let mut total = self.prefix_sums[self.prefix_sums.len() - 1];
        for group in &self.groups {
            let room_per_part = max_length - group.setup;
            // The small margin keeps a rounding error from adding a part.
            let parts_needed = (group.work / room_per_part - 1e-9).ceil().max(1.0);
            total += group.setup * parts_needed;
        }
        total
    }
}

fn prefix_sums_longest_first(mut times: Vec<f64>) -> Vec<f64> {
    times.sort_by(|a, b| b.total_cmp(a));
    let mut sum = 0.0;
    let mut sums = vec![sum];
    for seconds in times {
        sum += seconds;
        sums.push(sum);
    }
    sums
}

fn groups_with_setup(workload: &Workload, work_of_group: &WorkOfGroup) -> Vec<GroupTimes> {
    let mut groups = Vec::new();
    for (group, &setup) in workload.setup.iter_enumerated() {
        if let Some(work) = work_of_group[group]
            && setup > 0.0
        {
            groups.push(GroupTimes { setup, work });
        }
    }
    // Sorting by value keeps the caller's numbering of the groups from affecting the last digit of
    // a sum.
    groups.sort_by(|a, b| a.setup.total_cmp(&b.setup).then(a.work.total_cmp(&b.work)));
    groups
}
