//! The balancer with plain integers for indexes, for the scheduler's simulation.

use super::workload::{GroupIndex, WorkItem, Workload};

/// A [`WorkItem`] whose groups are plain numbers.
pub struct Item {
    pub seconds: f64,
    pub recorded: bool,
    pub groups: Vec<u32>,
    pub gpus: u32,
}

/// The indexes of the items of each part.
pub struct Assignment {
    pub parts: Vec<Vec<usize>>,
}

pub fn balance(items: &[Item], setup: &[f64], part_count: usize) -> Assignment {
    let mut workload = Workload {
        setup: setup.to_vec().into(),
        ..Workload::default()
    };
    for item in items {
        let groups = item.groups.iter().copied().map(GroupIndex::from_raw);
        workload.items.push(WorkItem {
            seconds: item.seconds,
            recorded: item.recorded,
            groups: groups.collect(),
            gpus: item.gpus,
        });
    }
    let mut parts = Vec::new();
    for part in workload.balance(part_count).parts {
        parts.push(part.iter().map(|item| item.index()).collect());
    }
    Assignment { parts }
}
