//! What an idle job of a shared run takes over from a busy one.

use std::sync::Arc;
use std::time::Duration;

use super::workloads::workload_of;
use crate::results::shared::rules::prospects::{BusyJob, Offer, PartQueue, Prospects};
use crate::results::shared::rules::status::Leftovers;
use crate::results::shared::rules::units::{UnitIndex, Units};
use crate::results::verdict::samples;
use crate::run::schedule::part::{PartState, Phase};
use crate::run::schedule::supply::Supply;
use crate::run::schedule::workload::Sharing;

/// The other job has just begun the first of five tests, each a unit with a recorded time of 10 s.
/// Returns how many of them the idle job takes.
fn taken_count(setup_s: f64, other_jobs_slowdown: f64) -> usize {
    let plan = samples::plan(&[&[], &["t0", "t1", "t2", "t3", "t4"]]);
    let mut workload = workload_of(&[[10.0; 5]]);
    workload.parts[0].queue.clear();
    workload.setup_s[workload.files[0].group] = setup_s;
    workload.sharing = Some(Sharing {
        killed_at: None,
        units: Arc::new(Units::new(&plan, &[1; 5]).unwrap()),
        part: 0,
        takes_over: true,
        most_gpus: 1,
    });
    let offer = |test| Offer {
        unit: UnitIndex::from_raw(test),
        generation: 0,
        tests: [(test, 0)].into(),
        left: Leftovers::default(),
    };
    let other_job = BusyJob {
        queue: PartQueue {
            part: 1,
            offers: (1..5).map(offer).collect(),
        },
        claimed: vec![0],
        busy_for: Duration::ZERO,
        estimated_s: 1000.0,
        measured_s: 1000.0 * other_jobs_slowdown,
    };
    let prospects = Prospects {
        busy_jobs: vec![other_job],
        ..Prospects::default()
    };
    let mut idle = PartState::new(&workload);
    idle.phase = Phase::Spare;
    let taken = Supply::new(&workload).choose_among(prospects, idle.status());
    taken.map_or(0, |queue| queue.offers.len())
}

#[test]
fn a_job_takes_more_from_a_slower_machine() {
    assert_eq!(taken_count(0.0, 1.0), 2);
    assert_eq!(taken_count(0.0, 4.0), 4);
}

#[test]
fn a_job_does_not_repeat_a_long_set_up_for_a_small_gain() {
    // The jobs end 12 s sooner.
    assert_eq!(taken_count(17.0, 1.0), 2);
    // They would end 10 s sooner.
    assert_eq!(taken_count(29.0, 1.0), 0);
}
