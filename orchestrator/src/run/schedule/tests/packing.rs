//! Checks that the planner and the scheduler together keep eight GPUs busy, in simulated time.

use std::cmp::Reverse;

use index_vec::IndexVec;

use super::random::Random;
use super::simulator::Simulation;
use super::workloads::workload_of;
use crate::plan::balance::{self, GroupTable, ItemIndex, WorkItem};
use crate::plan::requirement::ResourceNeeds;
use crate::run::schedule::indexes::NeedIndex;
use crate::run::schedule::workload::Workload;

const GPUS: f64 = 8.0;

#[test]
fn mixed_needs_keep_the_gpus_busy() {
    for part_count in [8, 12, 16, 32] {
        for seed in 0..5 {
            let share = busy_share(seed, part_count);
            assert!(share >= 0.9, "{part_count} parts, seed {seed}: {share:.3}");
        }
    }
}

/// The share of the run's GPU time that goes to tests.
fn busy_share(seed: u8, part_count: usize) -> f64 {
    let mut random = Random::new(seed, 0);
    let work = random_work(&mut random);
    let workload = planned_workload(&work, part_count);
    let mut simulation = Simulation::new(&workload, random, 0);
    simulation.run();
    gpu_seconds(&work.items) / GPUS / simulation.now.as_secs_f64()
}

fn gpu_seconds(items: &IndexVec<ItemIndex, WorkItem>) -> f64 {
    let of_item = |item: &WorkItem| item.seconds * f64::from(item.gpus);
    items.iter().map(of_item).sum()
}

/// Tests of 6 to 60 s on 1, 2 or 4 GPUs, which would keep all GPUs busy for 20 minutes.
fn random_work(random: &mut Random) -> balance::Workload {
    // A test of size `n` needs 2^n GPUs. Each size is about half as common as the one below it.
    let mut sizes = Vec::new();
    let mut groups = GroupTable::new();
    let mut group_of_size = Vec::new();
    for size in 0..3usize {
        group_of_size.push(groups.index_of(size, || 1.0));
        let weight = (2 + random.below(5)) << (2 - size);
        sizes.extend(vec![size; weight]);
    }
    let mut items = IndexVec::new();
    while gpu_seconds(&items) < GPUS * 1200.0 {
        let size = sizes[random.below(sizes.len())];
        items.push(WorkItem {
            seconds: 6.0 * 10f64.powf(random.below(100) as f64 / 100.0),
            recorded: true,
            groups: vec![group_of_size[size]],
            gpus: 1 << size,
        });
    }
    balance::Workload {
        items,
        setup: groups.into_setup(),
    }
}

/// Divides the items with the real planner. As in a plan, each part runs its largest needs first.
fn planned_workload(work: &balance::Workload, part_count: usize) -> Workload {
    let items = &work.items;
    let mut parts = work.balance(part_count).parts;
    let mut estimates: Vec<Vec<f64>> = Vec::new();
    for part in &mut parts {
        part.sort_by_key(|&item| Reverse(items[item].gpus));
        estimates.push(part.iter().map(|&item| items[item].seconds).collect());
    }

    let mut workload = workload_of(&estimates);
    workload.policy.slow_notice_interval = None;
    workload.needs.push(ResourceNeeds {
        gpus: 4,
        ..ResourceNeeds::default()
    });
    for (test, &item) in workload.tests.iter_mut().zip(parts.iter().flatten()) {
        test.need = NeedIndex::from_raw(items[item].gpus.ilog2());
    }
    workload
}
