//! When a part takes over tests from another, and which.

use super::random::Random;
use super::script::{Script, worker_ready};
use super::simulator::Simulation;
use super::workloads::{TWO_GPUS, workload_of};
use crate::run::schedule::events::PartEvent::LeaseGranted;
use crate::run::schedule::indexes::{FileIndex, TestIndex};
use crate::run::schedule::workload::Workload;

/// One test of 40 s in part 0, and four tests of 10 s in part 1.
fn balanced_workload() -> Workload {
    workload_of(&[vec![40.0], vec![10.0; 4]])
}

/// Simulates a run in which `t0` really takes this long, and returns the part that ran each test.
fn parts_that_ran(workload: &Workload, first_test_s: f64) -> Vec<usize> {
    let mut simulation = Simulation::new(workload, Random::new(0, 0), 0);
    let first_test = TestIndex::new(0);
    simulation.real_seconds.insert(first_test, first_test_s);
    simulation.run();
    let parts = simulation.starts.into_values().flatten();
    parts.map(|part| part.index()).collect()
}

#[test]
fn a_worker_takes_over_tests_in_time_to_announce_the_next() {
    let workload = workload_of(&[vec![1.0], vec![10.0; 4]]);
    let mut run = Script::with_loading_worker(&workload);
    run.send_to(1, LeaseGranted);

    run.send_to(1, worker_ready())
        .causes(&["part1: record start of t1", "part1: run t1, next t2"]);
    run.send_to(0, worker_ready()).causes(&[
        "part0: record take-over of 2 from part1",
        "part0: record start of t0",
        "part0: run t0, next t3",
    ]);
}

#[test]
fn a_part_takes_nothing_while_another_waits_for_its_gpus() {
    let mut workload = workload_of(&[vec![1.0], vec![10.0; 4]]);
    workload.policy.gpus = 1;
    let mut run = Script::with_loading_worker(&workload);

    run.send_to(0, worker_ready())
        .causes(&["part0: record start of t0", "part0: run t0"]);
}

#[test]
fn a_part_that_ends_early_takes_the_end_of_anothers_queue() {
    let mut workload = balanced_workload();
    assert_eq!(parts_that_ran(&workload, 40.0), [0, 1, 1, 1, 1]);
    assert_eq!(parts_that_ran(&workload, 1.0), [0, 1, 1, 0, 0]);

    workload.policy.take_over = false;
    assert_eq!(parts_that_ran(&workload, 1.0), [0, 1, 1, 1, 1]);
}

#[test]
fn nothing_is_taken_when_its_set_up_costs_more_than_it_saves() {
    let mut workload = balanced_workload();
    let costly_file = FileIndex::new(1);
    for test in workload.tests.iter_mut().skip(1) {
        test.file = costly_file;
    }
    workload.setup_s[workload.files[costly_file].group] = 35.0;
    assert_eq!(parts_that_ran(&workload, 1.0), [0, 1, 1, 1, 1]);
}

#[test]
fn tests_are_taken_only_if_enough_gpus_are_free_for_them() {
    let mut workload = balanced_workload();
    for test in workload.tests.iter_mut().skip(1) {
        test.need = TWO_GPUS;
    }
    workload.policy.gpus = 3;
    workload.policy.largest_lease = 3;
    assert_eq!(parts_that_ran(&workload, 1.0), [0, 1, 1, 1, 1]);

    workload.policy.gpus = 4;
    workload.policy.largest_lease = 4;
    assert_eq!(parts_that_ran(&workload, 1.0), [0, 1, 1, 0, 0]);
}
