//! The input of the balancer: the items to divide, and the set-up times of their groups.

use std::collections::HashMap;
use std::hash::Hash;

use index_vec::{Idx, IndexVec, define_index_type};

/// The relative error that a sum of floats may have.
pub const ROUNDING_ERROR: f64 = 1e-12;

define_index_type! {
    /// An index into [`Workload::items`].
    pub struct ItemIndex = u32;
}

define_index_type! {
    /// An index into [`Workload::setup`].
    pub struct GroupIndex = u32;
}

/// A test, or a tie of tests, which goes to one part as a whole.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkItem {
    /// The running time, without set-up.
    pub seconds: f64,
    /// Whether the time comes from a record, as opposed to a guess.
    pub recorded: bool,
    /// The item's groups, in any order. List groups that cost nothing too, because the balancer
    /// also tries to keep those together.
    pub groups: Vec<GroupIndex>,
    pub gpus: u32,
}

/// Everything that is to be divided among parts.
#[derive(Default)]
pub struct Workload {
    pub items: IndexVec<ItemIndex, WorkItem>,
    /// The set-up time of each group, in seconds.
    pub setup: IndexVec<GroupIndex, f64>,
}

/// What a set of items costs when they run in one part.
pub struct Load {
    /// The length of the part, with set-up.
    pub seconds: f64,
    /// The groups of the items, sorted and without duplicates.
    pub groups: Vec<GroupIndex>,
}

impl Workload {
    pub fn load_of(&self, part: &[ItemIndex]) -> Load {
        let groups = sorted_distinct(
            part.iter()
                .flat_map(|&item| self.items[item].groups.iter().copied()),
        );
        let mut seconds = total_setup(&groups, &self.setup);
        for &item in part {
            seconds += self.items[item].seconds;
        }
        Load { seconds, groups }
    }
}

/// Numbers groups in the order in which they first appear, to build a [`Workload`].
pub struct GroupTable<Key> {
    indexes: HashMap<Key, GroupIndex>,
    setup: IndexVec<GroupIndex, f64>,
}

impl<Key: Eq + Hash> GroupTable<Key> {
    pub fn new() -> Self {
        Self {
            indexes: HashMap::new(),
            setup: IndexVec::new(),
        }
    }

    /// Returns the group's index. `setup_seconds` is called only if the group is new.
    pub fn index_of(&mut self, key: Key, setup_seconds: impl FnOnce() -> f64) -> GroupIndex {
        *self
            .indexes
            .entry(key)
            .or_insert_with(|| self.setup.push(setup_seconds()))
    }

    /// The value for [`Workload::setup`].
    pub fn into_setup(self) -> IndexVec<GroupIndex, f64> {
        self.setup
    }
}

pub fn sorted_distinct<Group: Ord>(groups: impl IntoIterator<Item = Group>) -> Vec<Group> {
    let mut groups: Vec<Group> = groups.into_iter().collect();
    groups.sort_unstable();
    groups.dedup();
    groups
}

/// The set-up time of these groups, added up in the given order.
pub fn total_setup<'g, Group: Idx>(
    groups: impl IntoIterator<Item = &'g Group>,
    setup: &IndexVec<Group, f64>,
) -> f64 {
    let mut total = 0.0;
    for &group in groups {
        total += setup[group];
    }
    total
}
