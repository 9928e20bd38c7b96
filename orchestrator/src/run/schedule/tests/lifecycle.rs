//! How a part gets and gives up its lease, servers and workers when nothing goes wrong.

use super::script::{Script, passed, server_gone, worker_exited, worker_ready};
use super::workloads::{SERVER0, TWO_GPUS, workload_of};
use crate::run::schedule::events::PartEvent::{
    LeaseGranted, MemoryChecked, ProfilersAnswered, ServerReady,
};

#[test]
fn a_part_runs_its_tests_in_one_worker() {
    let workload = workload_of(&[[1.0, 1.0]]);
    let mut run = Script::new(&workload);

    run.tick_at(0.0).causes(&["acquire lease (GPUs: 1)"]);
    run.send(LeaseGranted)
        .causes(&["record worker starting", "start worker for suite0"]);
    run.send(worker_ready())
        .causes(&["record start of t0", "run t0, next t1"]);
    run.send(passed("t0"))
        .causes(&["record t0 Passed", "record start of t1", "run t1"]);
    run.send(passed("t1"))
        .causes(&["record t1 Passed", "finish worker"]);
    run.send(worker_exited())
        .causes(&["record worker gone", "release lease", "record finish"]);
    assert!(run.is_done());
}

#[test]
fn a_test_with_another_need_gets_another_lease() {
    let mut workload = workload_of(&[[1.0, 1.0]]);
    workload.tests[1].need = TWO_GPUS;
    let mut run = Script::with_running_test(&workload);

    run.send(passed("t0"))
        .causes(&["record t0 Passed", "finish worker"]);
    run.send(worker_exited()).causes(&[
        "record worker gone",
        "release lease",
        "acquire lease (GPUs: 2)",
    ]);
}

#[test]
fn a_server_lives_from_its_first_test_to_its_last() {
    let mut workload = workload_of(&[[1.0; 5]]);
    workload.tests[1].servers = vec![SERVER0];
    workload.tests[3].servers = vec![SERVER0];
    let mut run = Script::with_loading_worker(&workload);

    run.send(worker_ready())
        .causes(&["record start of t0", "run t0"]);
    run.send(passed("t0"))
        .causes(&["record t0 Passed", "finish worker"]);
    run.send(worker_exited()).causes(&[
        "record worker gone",
        "start server server0",
        "record worker starting",
        "start worker for suite0",
    ]);
    run.send(worker_ready()).causes_nothing();
    run.send(ServerReady(SERVER0)).causes(&[
        "record server server0 ready",
        "record start of t1",
        "run t1, next t2",
    ]);
    run.send(passed("t1"))
        .causes(&["record t1 Passed", "record start of t2", "run t2, next t3"]);
    run.send(passed("t2"))
        .causes(&["record t2 Passed", "record start of t3", "run t3"]);
    run.send(passed("t3"))
        .causes(&["record t3 Passed", "finish worker"]);
    run.send(worker_exited())
        .causes(&["record worker gone", "stop server server0"]);
    run.send(server_gone(SERVER0)).causes(&[
        "record server server0 gone",
        "record worker starting",
        "start worker for suite0",
    ]);
    run.send(worker_ready())
        .causes(&["record start of t4", "run t4"]);
}

#[test]
fn the_next_worker_waits_for_the_gpu_memory_of_the_last() {
    let mut workload = workload_of(&[[1.0, 1.0]]);
    workload.tests[1].isolated = true;
    workload.policy.can_check_memory = true;
    let mut run = Script::with_running_test(&workload);

    run.send(passed("t0"))
        .causes(&["record t0 Passed", "finish worker"]);
    run.send(worker_exited())
        .causes(&["record worker gone", "await GPU memory"]);
    run.send(MemoryChecked { is_free: true })
        .causes(&["record worker starting", "start worker for suite0"]);
}

#[test]
fn profilers_start_before_a_test_and_stop_after_it() {
    let mut workload = workload_of(&[[1.0]]);
    workload.tests[0].profiled = true;
    let mut run = Script::with_loading_worker(&workload);

    run.send(worker_ready()).causes(&["start profilers"]);
    run.send(ProfilersAnswered)
        .causes(&["record start of t0", "run t0"]);
    run.send(passed("t0"))
        .causes(&["record t0 Passed", "stop profilers"]);
    run.send(ProfilersAnswered).causes(&["finish worker"]);
}
