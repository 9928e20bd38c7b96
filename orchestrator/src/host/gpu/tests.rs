use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::queue::{Candidate, Claim, Decision, OVERTAKERS, decide};
use super::usage::{Obstacle, Program, Usage};
use super::{Device, MIB, Request, Simulated, facts, mask};

fn board(index: u32, uuid: &str, name: &str) -> Device {
    Device {
        uuid: uuid.into(),
        name: name.into(),
        ..Device::numbered(index)
    }
}

fn mask_ids(devices: &[Device]) -> String {
    devices
        .iter()
        .map(|device| device.mask_id.as_str())
        .collect::<Vec<_>>()
        .join(",")
}

#[test]
fn a_cuda_mask_is_read_as_cuda_reads_it() {
    let slice = |uuid: &str| Device {
        mask_id: uuid.into(),
        board: Some("GPU-cc".into()),
        ..board(2, uuid, "slice")
    };
    let all = [
        board(0, "GPU-aa10", "A"),
        board(1, "GPU-aa20", "A"),
        slice("MIG-d1"),
        slice("MIG-d2"),
    ];
    let cases = [
        ("", ""),
        ("-1", ""),
        ("NoDevFiles", ""),
        ("1,0", "1,0"),
        (" 1 , 0,", "1,0"),
        ("0,7,1", "0"),
        ("0,0,1", "0,1"),
        ("GPU-aa20,gpu-AA1", "1,0"),
        ("GPU-aa", ""),
        ("MIG-d2,MIG-d1", "MIG-d2,MIG-d1"),
        ("2", "MIG-d1"),
        ("GPU-cc", "MIG-d1"),
    ];
    for (words, expected) in cases {
        assert_eq!(mask_ids(&mask::visible(&all, words)), expected, "{words:?}");
    }
}

#[test]
fn only_indices_among_unlike_boards_need_cuda() {
    let (like, unlike) = (
        [board(0, "a", "A"), board(1, "b", "A")],
        [board(0, "a", "A"), board(1, "b", "B")],
    );
    assert!(mask::needs_cuda_to_read(&unlike, "0", None));
    assert!(!mask::needs_cuda_to_read(&unlike, "0", Some("PCI_BUS_ID")));
    assert!(!mask::needs_cuda_to_read(&unlike, "GPU-a", None));
    assert!(!mask::needs_cuda_to_read(&like, "0", None));
}

#[test]
fn hip_counts_within_rocr() {
    let (name, devices) = mask::other_vendor(|name| match name {
        "ROCR_VISIBLE_DEVICES" => Some("4,5,6".into()),
        "HIP_VISIBLE_DEVICES" => Some("2,0,3".into()),
        _ => None,
    })
    .unwrap();
    assert_eq!(
        (name, mask_ids(&devices).as_str()),
        ("HIP_VISIBLE_DEVICES", "2,0")
    );
    assert_eq!(
        devices.iter().map(|it| &it.uuid).collect::<Vec<_>>(),
        ["ROCm-6", "ROCm-4"]
    );
}

#[test]
fn simulated_gpus_are_a_name_and_a_count() {
    assert_eq!(
        " H100 PCIe : 2".parse::<Simulated>().unwrap().to_string(),
        "H100 PCIe:2"
    );
    for bad in [
        "",
        "B200",
        ":4",
        "B200:0",
        "B200:-1",
        "B200:four",
        "B200:257",
    ] {
        assert!(bad.parse::<Simulated>().is_err(), "{bad:?}");
    }
}

#[test]
fn features_follow_the_capability() {
    for (capability, fp8) in [((8, 6), "false"), ((8, 9), "true"), ((10, 0), "true")] {
        let facts = facts::of_device(&Device {
            capability: Some(capability),
            ..Device::default()
        });
        assert!(facts.contains(&("supports_fp8", fp8.into())), "{facts:?}");
    }
}

/// What keeps tests off a device of 8,000 MiB with so many in use, by programs that hold so many each.
fn obstacle(device: &Device, used: u64, programs: &[u64], least: u64) -> &'static str {
    let programs = programs
        .iter()
        .map(|mib| Program {
            pid: 1,
            memory: Some(mib * MIB),
        })
        .collect();
    let device = Device {
        memory: Some(8000 * MIB),
        ..device.clone()
    };
    match (Usage {
        memory: Some(used * MIB),
        programs,
    })
    .obstacle(&device, least * MIB)
    {
        None => "nothing",
        Some(Obstacle::Memory(_)) => "memory",
        Some(Obstacle::Programs(_)) => "programs",
        Some(Obstacle::Silence) => "silence",
    }
}

#[test]
fn a_device_is_free_of_working_programs_and_of_memory_that_nobody_holds() {
    let usual = Device::default();
    let grace = Device {
        is_numa_node: true,
        ..Device::default()
    };
    let exclusive = Device {
        is_exclusive_process: true,
        ..Device::default()
    };
    let cases: [(&Device, u64, &[u64], u64, &str); 12] = [
        (&usual, 500, &[], 0, "nothing"),
        (&usual, 600, &[], 0, "memory"),
        (&usual, 2100, &[], 2000, "nothing"),
        (&usual, 5000, &[], 5000, "memory"),
        (&usual, 900, &[900], 0, "nothing"),
        (&usual, 2900, &[900], 0, "memory"),
        (&usual, 1200, &[600, 600], 0, "programs"),
        (&grace, 7000, &[], 0, "nothing"),
        (&grace, 7000, &[3000], 0, "programs"),
        (&exclusive, 30, &[30], 0, "nothing"),
        (&exclusive, 300, &[300], 0, "programs"),
        (&exclusive, 0, &[], 0, "nothing"),
    ];
    for (device, used, programs, least, expected) in cases {
        assert_eq!(
            obstacle(device, used, programs, least),
            expected,
            "{device:?} {used} {programs:?} {least}"
        );
    }
}

fn gpus(gpus: u32) -> Request {
    Request {
        gpus,
        ..Request::default()
    }
}

fn share(memory: u64) -> Request {
    Request {
        memory: Some(memory),
        ..gpus(1)
    }
}

fn exclusive() -> Request {
    Request {
        exclusive: true,
        ..gpus(0)
    }
}

fn locking(name: &str, count: u32) -> Request {
    Request {
        locks: vec![name.into()],
        ..gpus(count)
    }
}

/// A claim on a machine of four devices, `0` to `3`, each with 100 bytes.
fn waiting(ticket: u64, request: Request) -> Claim {
    let candidates = (0..4)
        .map(|index: u32| Candidate {
            uuid: index.to_string(),
            memory: Some(100),
        })
        .collect();
    Claim {
        id: ticket,
        ticket,
        request,
        candidates,
        ..Claim::default()
    }
}

fn holding(ticket: u64, request: Request, devices: &str) -> Claim {
    Claim {
        devices: Some(devices.chars().map(String::from).collect()),
        ..waiting(ticket, request)
    }
}

fn inside(parent: u64, claim: Claim) -> Claim {
    Claim {
        within: vec![parent],
        ..claim
    }
}

fn outcome(others: &[Claim], me: Claim) -> String {
    match decide(others, &me) {
        Decision::Grant(devices) => format!("gets {}", devices.concat()),
        Decision::Wait(obstacle) => obstacle,
    }
}

#[test]
fn devices_are_given_whole_or_not_at_all() {
    let others = [holding(1, gpus(1), "1")];
    assert_eq!(outcome(&others, waiting(2, gpus(2))), "gets 02");
    assert_eq!(
        outcome(&others, waiting(2, gpus(4))),
        "4 GPUs (3 of 4 free), behind another part"
    );
}

#[test]
fn a_large_request_is_overtaken_only_by_the_next_few() {
    let others = [holding(1, gpus(1), "0"), waiting(2, gpus(4))];
    assert_eq!(outcome(&others, waiting(2 + OVERTAKERS, gpus(1))), "gets 1");
    assert_eq!(
        outcome(&others, waiting(3 + OVERTAKERS, gpus(1))),
        "a GPU (0 of 4 free), behind another part"
    );
    assert_eq!(
        outcome(&others[1..], waiting(3, gpus(1))),
        "a GPU (0 of 4 free), behind another part"
    );
}

#[test]
fn sharers_fill_the_tightest_device_and_never_join_a_whole_lease_or_a_check() {
    let others = [
        holding(1, gpus(1), "0"),
        holding(2, share(30), "1"),
        holding(3, share(60), "2"),
    ];
    for (request, expected) in [
        (share(40), "gets 2"),
        (share(41), "gets 1"),
        (share(71), "gets 3"),
        (gpus(1), "gets 3"),
    ] {
        assert_eq!(outcome(&others, waiting(4, request)), expected);
    }
    assert_eq!(
        outcome(
            &[Claim {
                checking: true,
                ..holding(1, share(1), "0")
            }],
            waiting(2, share(1))
        ),
        "gets 1"
    );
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

/// Plays jobs, each a request and a length, with `at_once` of them in the queue. Returns when each started.
fn play(devices: u32, at_once: usize, jobs: &[(Request, u64)]) -> Vec<u64> {
    let candidates: Vec<_> = (0..devices)
        .map(|it| Candidate {
            uuid: it.to_string(),
            memory: Some(100),
        })
        .collect();
    let (mut now, mut next, mut claims, mut starts) =
        (0, 0, Vec::<Claim>::new(), vec![0; jobs.len()]);
    while next < jobs.len() || !claims.is_empty() {
        while next < jobs.len() && claims.len() < at_once {
            claims.push(Claim {
                candidates: candidates.clone(),
                ..waiting(next as u64, jobs[next].0.clone())
            });
            next += 1;
        }
        // Newest first: the order in which waiters wake must not matter.
        while let Some((at, devices)) = (0..claims.len())
            .rev()
            .find_map(|at| Some((at, grant(&claims, at)?)))
        {
            claims[at].devices = Some(devices);
            starts[claims[at].id as usize] = now;
        }
        assert_nothing_is_shared_unasked(&claims);
        let end = |claim: &Claim| {
            claim
                .devices
                .as_ref()
                .map(|_| starts[claim.id as usize] + jobs[claim.id as usize].1)
        };
        now = claims.iter().filter_map(end).min().expect("a deadlock");
        claims.retain(|claim| end(claim) != Some(now));
    }
    starts
}

fn grant(claims: &[Claim], at: usize) -> Option<Vec<String>> {
    let me = Some(&claims[at]).filter(|claim| claim.devices.is_none())?;
    match decide(&[&claims[..at], &claims[at + 1..]].concat(), me) {
        Decision::Grant(devices) => Some(devices),
        Decision::Wait(_) => None,
    }
}

fn assert_nothing_is_shared_unasked(claims: &[Claim]) {
    let running: Vec<&Claim> = claims
        .iter()
        .filter(|claim| claim.devices.is_some())
        .collect();
    assert!(running.len() == 1 || running.iter().all(|claim| !claim.request.exclusive));
    assert!(
        running
            .iter()
            .filter(|claim| !claim.request.locks.is_empty())
            .count()
            <= 1
    );
    for device in running.iter().flat_map(|claim| &claim.devices).flatten() {
        let users = running
            .iter()
            .filter(|claim| claim.devices.iter().flatten().any(|it| it == device));
        assert!(
            users
                .map(|claim| claim.request.memory.unwrap_or(100))
                .sum::<u64>()
                <= 100
        );
    }
}

#[test]
fn an_endless_stream_of_small_requests_starves_nobody() {
    for small in [gpus(1), share(30)] {
        for large in [gpus(4), gpus(2), share(90), exclusive(), locking("hub", 3)] {
            let mut jobs: Vec<_> = (0..150).map(|at| (small.clone(), 5 + at % 7)).collect();
            jobs[20].0 = large.clone();
            let starts = play(4, 16, &jobs);
            assert!(starts[20] < starts[100], "{large:?} among {small:?}");
        }
    }
}

#[test]
fn mixed_needs_keep_eight_gpus_busy() {
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) % limit
    };
    let shares = (0..20).map(|_| {
        let jobs: Vec<_> = (0..100)
            .map(|_| (gpus([1, 1, 1, 2, 2, 4][below(6) as usize]), 10 + below(50)))
            .collect();
        let end = play(8, 12, &jobs)
            .iter()
            .zip(&jobs)
            .map(|(start, job)| start + job.1)
            .max()
            .unwrap();
        jobs.iter()
            .map(|(request, length)| u64::from(request.gpus) * length)
            .sum::<u64>() as f64
            / (8 * end) as f64
    });
    let shares: Vec<f64> = shares.collect();
    println!(
        "busy: mean {:.3}, least {:.3}",
        shares.iter().sum::<f64>() / 20.0,
        shares.iter().copied().fold(1.0, f64::min)
    );
    assert!(shares.iter().all(|&share| share >= 0.9), "{shares:?}");
}

fn any_request() -> impl Strategy<Value = Request> {
    prop_oneof![
        4 => (0..=4u32).prop_map(gpus),
        4 => (1..=2u32, 1..=100u64).prop_map(|(gpus, memory)| Request { gpus, ..share(memory) }),
        2 => (0..=4u32).prop_map(|count| locking("hub", count)),
        1 => Just(exclusive()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_mix_ends_with_no_deadlock_and_no_sharing(jobs in prop::collection::vec((any_request(), 1..20u64), 1..50)) {
        let serial: u64 = jobs.iter().map(|job| job.1).sum();
        prop_assert!(play(4, 10, &jobs).iter().all(|&start| start < serial));
    }
}
