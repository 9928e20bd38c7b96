//! Builds workloads for the scheduler's tests.

use std::time::Duration;

use index_vec::IndexVec;

use super::random::Random;
use crate::plan::format::part_name;
use crate::plan::requirement::{ResourceNeeds, ServerIndex};
use crate::project::config::WorkerPer;
use crate::results::journal::fault::Severity;
use crate::run::schedule::indexes::{
    FileIndex, GroupIndex, NeedIndex, PartIndex, SuiteIndex, TestIndex,
};
use crate::run::schedule::workload::{
    File, PlannedPart, Policy, QueuedTest, Server, Suite, Test, Workload,
};
use crate::runners::test_id::TestId;

pub const SERVER0: ServerIndex = ServerIndex::from_raw_unchecked(0);
pub const ONE_GPU: NeedIndex = NeedIndex::from_raw_unchecked(0);
pub const TWO_GPUS: NeedIndex = NeedIndex::from_raw_unchecked(1);

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// A workload for eight GPUs, with each part given as the estimates of its tests.
///
/// The tests are named `t0`, `t1` and so on across all parts. Each needs one GPU and no server, and
/// is in `f0.py`. To vary that, there are two suites of two files each, two servers and a second
/// need.
pub fn workload_of(parts: &[impl AsRef<[f64]>]) -> Workload {
    let mut workload = Workload {
        policy: Policy {
            max_active_parts: parts.len(),
            gpus: 8,
            largest_lease: 8,
            take_over: true,
            slow_notice_interval: Some(seconds(7.0)),
            import_timeout: Some(seconds(50.0)),
            exit_timeout: Some(seconds(30.0)),
            timeout_after_server_death: Some(seconds(30.0)),
            ..Policy::default()
        },
        ..Workload::default()
    };
    add_project(&mut workload);
    for (number, estimates) in parts.iter().enumerate() {
        let mut queue = Vec::new();
        for &estimate_s in estimates.as_ref() {
            let test = plain_test(workload.tests.len(), estimate_s);
            queue.push(QueuedTest::new(workload.tests.push(test)));
        }
        let name = part_name(number);
        workload.parts.push(PlannedPart { name, queue });
    }
    workload
}

fn add_project(workload: &mut Workload) {
    for number in 0..2 {
        workload.suites.push(Suite {
            name: format!("suite{number}"),
            unclean_exit: Severity::Error,
            imports_own_files: number == 1,
            worker_per: None,
        });
    }
    for number in 0..4 {
        workload.files.push(File {
            name: format!("f{number}.py"),
            suite: SuiteIndex::new(number / 2),
            group: add_group(&mut workload.setup_s),
        });
    }
    for number in 0..2 {
        workload.servers.push(Server {
            name: format!("server{number}"),
            ready_timeout: seconds(20.0),
            group: add_group(&mut workload.setup_s),
        });
    }
    for gpus in [1, 2] {
        workload.needs.push(ResourceNeeds {
            gpus,
            ..ResourceNeeds::default()
        });
    }
}

fn add_group(setup_s: &mut IndexVec<GroupIndex, f64>) -> GroupIndex {
    setup_s.push(0.0)
}

fn plain_test(number: usize, estimate_s: f64) -> Test {
    Test {
        id: TestId::guess(&format!("t{number}")),
        file: FileIndex::new(0),
        class: None,
        tie: None,
        position: None,
        need: ONE_GPU,
        servers: Vec::new(),
        estimate_s,
        estimate_is_guess: false,
        timeout: Some(seconds(100.0)),
        isolated: false,
        waiver: None,
        profiled: false,
    }
}

/// A workload of up to four parts with up to eight tests each, with random requirements and rules.
pub fn random_workload(random: &mut Random) -> Workload {
    let mut parts = Vec::new();
    for _ in 0..1 + random.below(4) {
        let test_count = random.below(9);
        let estimates: Vec<f64> = (0..test_count).map(|_| random.below(9) as f64).collect();
        parts.push(estimates);
    }
    let mut workload = workload_of(&parts);
    for test in &mut workload.tests {
        randomize_requirements(test, random);
    }
    for test in &mut workload.tests {
        test.position = random.percent(90).then(|| random.below(30) as u32);
    }
    for part in workload.parts.indices() {
        maybe_tie_neighbours(&mut workload, part, random);
    }
    randomize_policy(&mut workload.policy, random);
    for suite in workload
        .suites
        .iter_mut()
        .filter(|suite| suite.imports_own_files)
    {
        suite.worker_per = [None, Some(WorkerPer::File), Some(WorkerPer::Test)][random.below(3)];
    }
    workload
}

fn randomize_requirements(test: &mut Test, random: &mut Random) {
    let files_to_choose_from = if random.percent(80) { 2 } else { 4 };
    test.file = FileIndex::new(random.below(files_to_choose_from));
    if random.percent(10) {
        test.need = TWO_GPUS;
    }
    test.isolated = random.percent(8);
    for server in 0..2 {
        if random.percent(25) {
            test.servers.push(ServerIndex::new(server));
        }
    }
    test.profiled = test.servers.contains(&SERVER0);
}

fn maybe_tie_neighbours(workload: &mut Workload, part: PartIndex, random: &mut Random) {
    let queue = workload.parts[part].queue.iter();
    let neighbours = queue.skip(random.below(4)).take(3);
    let tests: Vec<TestIndex> = neighbours.map(|queued| queued.test).collect();
    if tests.len() > 1 && random.percent(40) {
        tie(workload, tests);
    }
}

/// Ties the tests together. As in a real plan, they then share a position and their requirements.
pub fn tie(workload: &mut Workload, tests: Vec<TestIndex>) {
    let tie = workload.ties.push(tests.clone());
    for &test in &tests {
        let first = &workload.tests[tests[0]];
        workload.tests[test] = Test {
            id: workload.tests[test].id.clone(),
            tie: Some(tie),
            servers: first.servers.clone(),
            waiver: first.waiver.clone(),
            ..*first
        };
    }
}

fn randomize_policy(policy: &mut Policy, random: &mut Random) {
    policy.max_active_parts = 1 + random.below(4);
    policy.fail_fast = random.percent(15);
    policy.retries = random.below(3) as u32;
    policy.retry_delay = seconds(random.below(3) as f64);
    policy.can_check_memory = random.percent(50);
    if random.percent(10) {
        policy.global_deadline = Some(seconds(random.below(60) as f64));
    }
}
