//! Who is blamed when something goes wrong, what is tried again, and how a run stops.

use super::script::{
    Script, failed, passed, server_died, server_gone, worker_exited, worker_killed, worker_ready,
};
use super::workloads::{SERVER0, seconds, tie, workload_of};
use crate::results::journal::record::Stop;
use crate::run::schedule::events::PartEvent::{Importing, LeaseRefused, MemoryChecked};

#[test]
fn a_crash_is_blamed_on_the_running_test_and_a_new_worker_runs_the_rest() {
    let workload = workload_of(&[[1.0, 1.0]]);
    let mut run = Script::with_running_test(&workload);

    run.send(worker_killed()).causes(&[
        "record t0 Crashed",
        "record worker gone",
        "record worker starting",
        "start worker for suite0",
    ]);
    run.send(worker_ready())
        .causes(&["record start of t1", "run t1"]);
}

#[test]
fn a_test_that_hangs_is_named_and_then_killed() {
    let workload = workload_of(&[[1.0]]);
    let mut run = Script::with_running_test(&workload);

    run.tick_at(7.0)
        .causes(&["show slow: t0 is still running after 7s"]);
    run.tick_at(100.0)
        .causes(&["kill hung worker: t0 timed out"]);
    run.send(passed("t0")).causes_nothing();
    run.send(worker_killed()).causes(&[
        "record t0 TimedOut",
        "record worker gone",
        "release lease",
        "record finish",
    ]);
}

#[test]
fn a_retry_runs_last_in_a_worker_of_its_own_after_its_delay() {
    let mut workload = workload_of(&[[1.0, 1.0]]);
    workload.policy.retries = 1;
    workload.policy.retry_delay = seconds(5.0);
    let mut run = Script::with_running_test(&workload);

    run.send(failed("t0")).causes(&[
        "record t0 Failed, will retry",
        "record start of t1",
        "run t1",
    ]);
    run.send(passed("t1"))
        .causes(&["record t1 Passed", "finish worker"]);
    run.send(worker_exited()).causes(&["record worker gone"]);
    run.tick_at(5.0)
        .causes(&["record worker starting", "start worker for suite0"]);
    run.send(worker_ready())
        .causes(&["record start of t0", "run t0"]);
    run.send(failed("t0"))
        .causes(&["record t0 Failed", "finish worker"]);
}

#[test]
fn a_retry_runs_the_whole_tie_again() {
    let mut workload = workload_of(&[[1.0, 1.0]]);
    workload.policy.retries = 1;
    let both_tests = workload.tests.indices().collect();
    tie(&mut workload, both_tests);
    let mut run = Script::with_running_test(&workload);

    run.send(passed("t0"))
        .causes(&["record t0 Passed", "record start of t1", "run t1"]);
    run.send(failed("t1"))
        .causes(&["record t1 Failed, will retry", "finish worker"]);
    run.send(worker_exited()).causes(&[
        "record worker gone",
        "record worker starting",
        "start worker for suite0",
    ]);
    run.send(worker_ready())
        .causes(&["record start of t0", "run t0, next t1"]);
}

#[test]
fn a_failure_is_held_back_until_its_server_is_known_to_be_alive_or_dead() {
    let mut workload = workload_of(&[[1.0]]);
    workload.tests[0].servers = vec![SERVER0];

    let mut run = Script::with_running_test(&workload);
    run.send(failed("t0")).causes_nothing();
    run.tick_at(0.25)
        .causes(&["record t0 Failed", "finish worker"]);

    let mut run = Script::with_running_test(&workload);
    run.send(failed("t0")).causes_nothing();
    run.send(server_died(SERVER0)).causes_nothing();
    run.tick_at(0.0)
        .causes(&["record t0 Failed", "finish worker"]);
    // The test has taken the blame, so the server's death is no fault of its own.
    run.send(server_gone(SERVER0))
        .causes(&["record server server0 gone"]);
}

#[test]
fn the_tests_of_a_server_that_dies_while_starting_are_not_run() {
    let mut workload = workload_of(&[[1.0]]);
    workload.tests[0].servers = vec![SERVER0];
    let mut run = Script::with_loading_worker(&workload);

    run.send(server_died(SERVER0)).causes_nothing();
    run.send(server_gone(SERVER0)).causes(&[
        "record server server0 gone",
        "record Error: server server0 crashed before it was ready",
        "record t0 NotRun",
    ]);
    run.send(worker_ready()).causes(&["finish worker"]);
}

#[test]
fn the_tests_of_a_file_fail_after_its_import_has_killed_three_workers() {
    let workload = workload_of(&[[1.0]]);
    let mut run = Script::with_loading_worker(&workload);

    for _ in 0..2 {
        run.send(Importing(Some("f0.py".into()))).causes_nothing();
        run.send(worker_killed()).causes(&[
            "record Warning: a worker of suite suite0 was killed while importing f0.py; \
                trying again",
            "record worker gone",
            "record worker starting",
            "start worker for suite0",
        ]);
    }
    run.send(Importing(Some("f0.py".into()))).causes_nothing();
    run.send(worker_killed()).causes(&[
        "record t0 Failed",
        "record worker gone",
        "release lease",
        "record finish",
    ]);
}

#[test]
fn a_refused_lease_is_a_machine_fault() {
    let workload = workload_of(&[[1.0]]);
    let mut run = Script::new(&workload);

    run.tick_at(0.0).causes(&["acquire lease (GPUs: 1)"]);
    run.send(LeaseRefused("no GPU is healthy".into())).causes(&[
        "record Machine: no GPU is healthy",
        "record t0 NotRun",
        "record finish",
    ]);
}

#[test]
fn a_part_whose_gpu_memory_is_stuck_asks_for_another_lease() {
    let mut workload = workload_of(&[[1.0, 1.0]]);
    workload.policy.can_check_memory = true;
    let mut run = Script::with_running_test(&workload);

    run.send(worker_killed()).causes(&[
        "record t0 Crashed",
        "record worker gone",
        "await GPU memory",
    ]);
    run.send(MemoryChecked { is_free: false })
        .causes(&["release lease", "acquire lease (GPUs: 1)"]);
}

#[test]
fn fail_fast_lets_an_idle_worker_tear_down_its_fixtures() {
    let mut workload = workload_of(&[[1.0, 1.0]]);
    workload.policy.fail_fast = true;
    let mut run = Script::with_running_test(&workload);

    run.send(failed("t0"))
        .causes(&["record t0 Failed", "finish worker"]);
    run.send(worker_exited()).causes(&[
        "record worker gone",
        "release lease",
        "record finish after FailFast",
    ]);
}

#[test]
fn a_signal_kills_the_running_test() {
    let workload = workload_of(&[[1.0, 1.0]]);
    let mut run = Script::with_running_test(&workload);

    run.stop(Stop::Signal(15)).causes(&["kill worker"]);
    run.send(worker_killed()).causes(&[
        "record t0 NotRun",
        "record worker gone",
        "release lease",
        "record finish after Signal(15)",
    ]);
}
