use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::decide::MAX_OVERTAKERS;
use super::{Candidate, Claim, Decision, Request, decide};

/// The memory of every device in these tests.
const DEVICE_BYTES: u64 = 100;

fn gpus(gpus: u32) -> Request {
    Request {
        gpus,
        ..Request::default()
    }
}

fn share(bytes: u64) -> Request {
    Request {
        memory: Some(bytes),
        ..gpus(1)
    }
}

fn exclusive() -> Request {
    Request {
        exclusive: true,
        ..gpus(0)
    }
}

fn locking(lock: &str, gpu_count: u32) -> Request {
    Request {
        locks: vec![lock.into()],
        ..gpus(gpu_count)
    }
}

/// Devices whose UUIDs are `0`, `1`, and so on.
fn candidates(count: u32) -> Vec<Candidate> {
    (0..count)
        .map(|index| Candidate {
            uuid: index.to_string(),
            shareable_memory: Some(DEVICE_BYTES),
        })
        .collect()
}

/// A waiting claim on a machine with four devices. Its id is the same as its ticket.
fn waiting(ticket: u64, request: Request) -> Claim {
    Claim {
        id: ticket,
        ticket,
        request,
        candidates: candidates(4),
        ..Claim::default()
    }
}

/// A granted claim. Each character of `devices` is the UUID of one device.
fn holding(ticket: u64, request: Request, devices: &str) -> Claim {
    Claim {
        devices: Some(devices.chars().map(String::from).collect()),
        ..waiting(ticket, request)
    }
}

/// The claim of a run that is nested in a test which holds the claim `parent_id`.
fn inside(parent_id: u64, claim: Claim) -> Claim {
    Claim {
        enclosing_claims: vec![parent_id],
        ..claim
    }
}

fn outcome(others: &[Claim], claim: Claim) -> String {
    match decide(others, &claim) {
        Decision::Grant(devices) => format!("gets {}", devices.concat()),
        Decision::Wait(reason) => reason.description,
    }
}

#[test]
fn a_claim_keeps_the_format_that_other_versions_read() {
    let claim = Claim {
        candidates: candidates(1),
        ..inside(7, holding(9, share(30), "0"))
    };
    let stored = concat!(
        r#"{"id":9,"ticket":9,"pid":0,"within":[7],"#,
        r#""request":{"gpus":1,"memory":30,"exclusive":false,"locks":[]},"#,
        r#""candidates":[{"uuid":"0","memory":100}],"devices":["0"],"checking":false}"#,
    );
    assert_eq!(serde_json::to_string(&claim).unwrap(), stored);
}

#[test]
fn a_request_gets_all_its_devices_or_none() {
    let others = [holding(1, gpus(1), "1")];
    assert_eq!(outcome(&others, waiting(2, gpus(2))), "gets 02");
    assert_eq!(
        outcome(&others, waiting(2, gpus(4))),
        "4 GPUs (3 of 4 free), behind another part"
    );
}

#[test]
fn a_wait_reason_has_the_pids_of_other_runs_only() {
    let of_another_run = Claim {
        pid: 42,
        ..holding(1, gpus(1), "0")
    };
    let others = [of_another_run, holding(2, gpus(1), "1")];

    let Decision::Wait(reason) = decide(&others, &waiting(3, gpus(4))) else {
        panic!("the claim was granted");
    };

    assert_eq!(reason.blocking_runs, [42].into());
}

#[test]
fn a_large_request_is_overtaken_only_by_the_next_few() {
    let others = [holding(1, gpus(1), "0"), waiting(2, gpus(4))];
    assert_eq!(
        outcome(&others, waiting(2 + MAX_OVERTAKERS, gpus(1))),
        "gets 1"
    );
    assert_eq!(
        outcome(&others, waiting(3 + MAX_OVERTAKERS, gpus(1))),
        "a GPU (0 of 4 free), behind another part"
    );
    // As soon as the large request fits, nothing overtakes it.
    assert_eq!(
        outcome(&others[1..], waiting(3, gpus(1))),
        "a GPU (0 of 4 free), behind another part"
    );
}

#[test]
fn a_share_goes_to_the_fullest_device_and_never_joins_a_whole_lease() {
    let others = [
        holding(1, gpus(1), "0"),
        holding(2, share(30), "1"),
        holding(3, share(60), "2"),
    ];
    assert_eq!(outcome(&others, waiting(4, share(40))), "gets 2");
    assert_eq!(outcome(&others, waiting(4, share(41))), "gets 1");
    assert_eq!(outcome(&others, waiting(4, share(71))), "gets 3");
    assert_eq!(outcome(&others, waiting(4, gpus(1))), "gets 3");
}

#[test]
fn a_share_never_joins_a_device_that_is_being_probed() {
    let probing = Claim {
        is_probing: true,
        ..holding(1, share(1), "0")
    };
    assert_eq!(outcome(&[probing], waiting(2, share(1))), "gets 1");
}

#[test]
fn a_waiter_for_a_lock_reserves_no_device() {
    let others = [
        holding(1, locking("hub", 0), ""),
        waiting(2, locking("hub", 4)),
    ];
    assert_eq!(outcome(&others, waiting(99, gpus(4))), "gets 0123");
    assert_eq!(
        outcome(&others, waiting(99, locking("hub", 0))),
        "the lock `hub`, behind another part"
    );
}

#[test]
fn exclusive_requests_wait_for_and_block_those_with_no_gpu() {
    let others = [holding(1, gpus(0), ""), waiting(2, exclusive())];
    assert_eq!(
        outcome(&others[..1], waiting(2, exclusive())),
        "the whole machine, which another part is using"
    );
    assert_eq!(
        outcome(&others, waiting(3, gpus(0))),
        "the exclusive tests of another part"
    );
}

#[test]
fn a_nested_run_never_waits_for_its_parent_or_for_those_who_do() {
    let others = [
        holding(1, locking("hub", 2), "01"),
        holding(2, gpus(2), "23"),
        waiting(3, exclusive()),
    ];
    assert_eq!(
        outcome(&others, inside(1, waiting(99, locking("hub", 2)))),
        "gets 01"
    );
    assert!(outcome(&others, inside(1, waiting(99, exclusive()))).starts_with("gets"));

    let siblings = [
        holding(1, exclusive(), "0123"),
        inside(1, holding(2, gpus(1), "0")),
    ];
    assert_eq!(outcome(&siblings, inside(1, waiting(3, gpus(1)))), "gets 1");
}

/// A request in a simulation, which holds its lease for `duration` once it is granted.
#[derive(Debug)]
struct Job {
    request: Request,
    duration: u64,
}

/// Runs the jobs with up to `queue_length` claims in the queue, and returns each job's start time.
///
/// Panics on a deadlock, and if two claims share something that they must not share.
fn simulate(device_count: u32, queue_length: usize, jobs: &[Job]) -> Vec<u64> {
    let mut start_times = vec![0; jobs.len()];
    let mut claims: Vec<Claim> = Vec::new();
    let mut next_job = 0;
    let mut now = 0;
    while next_job < jobs.len() || !claims.is_empty() {
        while next_job < jobs.len() && claims.len() < queue_length {
            claims.push(Claim {
                candidates: candidates(device_count),
                ..waiting(next_job as u64, jobs[next_job].request.clone())
            });
            next_job += 1;
        }
        while let Some(job_index) = grant_one(&mut claims) {
            start_times[job_index] = now;
        }
        assert_no_forbidden_sharing(&claims);

        let end_time = |claim: &Claim| {
            let job_index = claim.id as usize;
            start_times[job_index] + jobs[job_index].duration
        };
        let granted = claims.iter().filter(|claim| claim.is_granted());
        now = granted.map(end_time).min().expect("a deadlock");
        claims.retain(|claim| !claim.is_granted() || end_time(claim) != now);
    }
    start_times
}

/// Grants one waiting claim, if any can be granted, and returns the index of its job.
///
/// The newest claim is tried first, since the order in which waiters wake must not matter.
fn grant_one(claims: &mut [Claim]) -> Option<usize> {
    for index in (0..claims.len()).rev() {
        if claims[index].is_granted() {
            continue;
        }
        let mut others = claims.to_vec();
        let claim = others.remove(index);
        if let Decision::Grant(devices) = decide(&others, &claim) {
            claims[index].devices = Some(devices);
            return Some(claim.id as usize);
        }
    }
    None
}

fn assert_no_forbidden_sharing(claims: &[Claim]) {
    let granted: Vec<&Claim> = claims.iter().filter(|claim| claim.is_granted()).collect();

    let has_exclusive = granted.iter().any(|claim| claim.request.exclusive);
    assert!(granted.len() == 1 || !has_exclusive);

    // All simulated requests use the same lock.
    let lock_holders = granted
        .iter()
        .filter(|claim| !claim.request.locks.is_empty());
    assert!(lock_holders.count() <= 1);

    for device in granted.iter().flat_map(|claim| claim.granted_devices()) {
        let booked_bytes: u64 = granted
            .iter()
            .filter(|claim| claim.granted_devices().contains(device))
            .map(|claim| claim.request.memory.unwrap_or(DEVICE_BYTES))
            .sum();
        assert!(booked_bytes <= DEVICE_BYTES);
    }
}

#[test]
fn an_endless_stream_of_small_requests_starves_nobody() {
    for small in [gpus(1), share(30)] {
        for large in [gpus(4), gpus(2), share(90), exclusive(), locking("hub", 3)] {
            let mut jobs: Vec<Job> = (0..150)
                .map(|index| Job {
                    request: small.clone(),
                    duration: 5 + index % 7,
                })
                .collect();
            jobs[20].request = large.clone();

            let start_times = simulate(4, 16, &jobs);

            assert!(
                start_times[20] < start_times[100],
                "{large:?} among {small:?}"
            );
        }
    }
}

/// A linear congruential generator, whose sequence no update of a dependency can change.
struct FixedRandom(u64);

impl FixedRandom {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.0 >> 33) % limit
    }

    fn job(&mut self) -> Job {
        let gpu_count = [1, 1, 1, 2, 2, 4][self.below(6) as usize];
        Job {
            request: gpus(gpu_count),
            duration: 10 + self.below(50),
        }
    }
}

/// The fraction of the available GPU time that the jobs use on a machine with eight GPUs.
fn utilisation_of_eight_gpus(jobs: &[Job]) -> f64 {
    let start_times = simulate(8, 12, jobs);
    let mut end_time = 0;
    let mut used_gpu_time = 0;
    for (job, start_time) in jobs.iter().zip(start_times) {
        end_time = end_time.max(start_time + job.duration);
        used_gpu_time += u64::from(job.request.gpus) * job.duration;
    }
    used_gpu_time as f64 / (8 * end_time) as f64
}

#[test]
fn mixed_needs_keep_eight_gpus_busy() {
    let mut random = FixedRandom(1);
    let mut utilisations = Vec::new();
    for _ in 0..20 {
        let jobs: Vec<Job> = (0..100).map(|_| random.job()).collect();
        utilisations.push(utilisation_of_eight_gpus(&jobs));
    }

    let mean = utilisations.iter().sum::<f64>() / 20.0;
    let least = utilisations.iter().copied().fold(1.0, f64::min);
    println!("busy: mean {mean:.3}, least {least:.3}");
    assert!(least >= 0.9, "{utilisations:?}");
}

fn any_request() -> impl Strategy<Value = Request> {
    let shares = (1..=2u32, 1..=DEVICE_BYTES).prop_map(|(gpus, bytes)| Request {
        gpus,
        ..share(bytes)
    });
    prop_oneof![
        4 => (0..=4u32).prop_map(gpus),
        4 => shares,
        2 => (0..=4u32).prop_map(|gpu_count| locking("hub", gpu_count)),
        1 => Just(exclusive()),
    ]
}

fn any_jobs() -> impl Strategy<Value = Vec<Job>> {
    let job = (any_request(), 1..20u64).prop_map(|(request, duration)| Job { request, duration });
    prop::collection::vec(job, 1..50)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_mix_finishes_with_no_deadlock_and_no_forbidden_sharing(jobs in any_jobs()) {
        let serial_time: u64 = jobs.iter().map(|job| job.duration).sum();
        let start_times = simulate(4, 10, &jobs);
        prop_assert!(start_times.iter().all(|&start_time| start_time < serial_time));
    }
}
