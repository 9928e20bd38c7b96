//! The logic of `ci-run split`, which divides bare test ids into parts, without a project.

use super::balance::{GroupTable, ItemIndex, WorkItem, Workload};
use super::estimate::estimate_all;
use super::format::Partition;
use super::partition::{Parts, divide_into_parts};
use crate::project::durations::Durations;
use crate::runners::test_id::TestId;

pub use super::partition::MissedTarget;

/// The result of dividing test ids into parts.
pub struct DividedIds {
    pub partition: Partition,
    /// The number of tests that have no recorded time.
    pub guessed_count: usize,
}

/// Divides the tests into parts. Without `ids`, the tests are all that have a recorded time.
pub fn divide_ids(
    ids: Option<&[String]>,
    durations: &Durations,
    parts: Parts,
) -> Result<DividedIds, MissedTarget> {
    let ids: Vec<TestId> = match ids {
        Some(ids) => ids.iter().map(|id| TestId::guess(id)).collect(),
        None => durations.tests.keys().map(|id| TestId::guess(id)).collect(),
    };
    let workload = workload_of(&ids, durations);
    let id_of_item = |item: ItemIndex| ids[item.index()].to_string();
    let ids_of_part = |items: &[ItemIndex]| items.iter().copied().map(id_of_item).collect();
    Ok(DividedIds {
        partition: divide_into_parts(&workload, parts, id_of_item, ids_of_part)?,
        guessed_count: workload.items.iter().filter(|item| !item.recorded).count(),
    })
}

/// Makes one item for each id, in the same order. An id tells nothing about servers or GPUs, so the
/// only groups are files and classes.
fn workload_of(ids: &[TestId], durations: &Durations) -> Workload {
    let mut workload = Workload::default();
    let mut group_table = GroupTable::new();
    for (id, estimate) in ids.iter().zip(estimate_all(ids, durations)) {
        let mut groups = Vec::new();
        for name in id.setup_groups() {
            let setup_seconds = || durations.setup.get(name).copied().unwrap_or(0.0);
            groups.push(group_table.index_of(name, setup_seconds));
        }
        workload.items.push(WorkItem {
            seconds: estimate.seconds,
            recorded: estimate.recorded,
            groups,
            gpus: 0,
        });
    }
    workload.setup = group_table.into_setup();
    workload
}
