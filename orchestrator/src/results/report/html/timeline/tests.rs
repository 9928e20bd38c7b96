//! Tests of the timeline, from journals to lanes, usage and advice.

use index_vec::index_vec;
use proptest::prelude::*;

use super::advice;
use super::lane::{Activity, Lanes, Piece};
use super::tracer::trace_lanes;
use super::usage::measure;
use crate::project::test_support::fixed_seed;
use crate::results::journal::Journal;
use crate::results::journal::record::{Attempt, Begin, Line, Record};
use crate::runners::ending::Ending;

/// Each record comes with its time.
fn journal(part: &str, records: Vec<(f64, Record)>) -> Journal {
    let lines = records
        .into_iter()
        .map(|(at, record)| Line { at, record })
        .collect();
    Journal {
        begin: Begin {
            part: part.into(),
            ..Begin::default()
        },
        lines,
        ..Journal::default()
    }
}

fn gpus(devices: &[&str]) -> Record {
    Record::Gpus {
        devices: devices.iter().map(|&device| device.into()).collect(),
    }
}

fn start(test: &str) -> Record {
    Record::Start { test: test.into() }
}

fn end(test: &str, ending: Ending) -> Record {
    Record::End(Box::new(Attempt::new(test, ending, None)))
}

/// The journal of a part that holds `device` from the start, and runs one test of this length.
fn part_with_one_test(part: &str, device: &str, seconds: f64) -> Journal {
    let records = vec![
        (0.0, gpus(&[device])),
        (0.0, start(part)),
        (seconds, end(part, Ending::Passed)),
    ];
    journal(part, records)
}

/// The journal of a part that waits for two GPUs, starts a server, and retries one of two tests.
fn eventful_part() -> Journal {
    let waiting = Record::Waiting {
        reason: "2 GPUs".into(),
    };
    let server_starting = Record::ServerStarting {
        server: "engine".into(),
        log: String::new(),
    };
    let server_ready = Record::ServerReady {
        server: "engine".into(),
        took_s: 4.0,
    };
    let mut failure_with_fixture = Attempt::new("a", Ending::Failed, None);
    failure_with_fixture.setup.insert("test_a.py".into(), 1.0);

    let records = vec![
        (1.0, waiting),
        (3.0, gpus(&["0", "1"])),
        (3.0, server_starting),
        (7.0, server_ready),
        (7.0, Record::WorkerStarting { suite: "py".into() }),
        (8.0, start("a")),
        (11.0, Record::End(Box::new(failure_with_fixture))),
        (11.0, Record::WorkerStarting { suite: "py".into() }),
        (12.0, start("a")),
        (16.0, end("a", Ending::Passed)),
        (16.0, start("b")),
        (19.0, end("b", Ending::Passed)),
        (20.0, Record::Finish { stopped: None }),
    ];
    journal("part0", records)
}

/// The journal of a part that runs for 2 s in one job, and for 3 s in another that starts at 100 s.
fn part_with_two_jobs(part: &str) -> Journal {
    let second_job = Record::Job {
        number: 1,
        host: String::new(),
    };
    let records = vec![
        (0.0, gpus(&[part])),
        (0.0, start(part)),
        (2.0, end(part, Ending::Passed)),
        (100.0, second_job),
        (100.0, gpus(&[part])),
        (100.0, start(part)),
        (103.0, end(part, Ending::Passed)),
    ];
    journal(part, records)
}

fn lanes_of(journals: &[Journal]) -> Lanes {
    let journals: Vec<_> = journals.iter().collect();
    trace_lanes(&journals)
}

fn pieces_of_first_lane(journals: &[Journal]) -> Vec<Piece> {
    lanes_of(journals).first().unwrap().pieces.clone()
}

/// What the page says about the time of one stage.
struct Measured {
    used_s: f64,
    wasted_s: f64,
    advice: Option<String>,
}

fn measure_stage(journals: &[Journal]) -> Measured {
    let lanes = lanes_of(journals);
    let (usage, costs) = measure(&index_vec![&lanes]);
    let advice = advice::best(&costs, usage.used_s + usage.wasted_s);
    Measured {
        used_s: usage.used_s,
        wasted_s: usage.wasted_s,
        advice: advice.map(|advice| advice.change),
    }
}

#[test]
fn a_lane_accounts_for_every_moment() {
    let pieces = pieces_of_first_lane(&[eventful_part()]);
    let ends: Vec<_> = pieces
        .iter()
        .map(|piece| (piece.activity, piece.to as u32))
        .collect();
    let expected_ends = [
        (Activity::Setup, 1),
        (Activity::Waiting, 3),
        (Activity::Server, 7),
        (Activity::Setup, 8),
        (Activity::Setup, 9),
        (Activity::Failed, 11),
        (Activity::Retry, 16),
        (Activity::Test, 19),
        (Activity::Idle, 20),
    ];
    assert_eq!(ends, expected_ends);
    assert!(pieces.windows(2).all(|pair| pair[0].to == pair[1].from));
}

#[test]
fn many_short_tests_are_one_piece() {
    let mut records = Vec::new();
    for second in 0..1000 {
        records.push((f64::from(second), start("t")));
        records.push((f64::from(second + 1), end("t", Ending::Passed)));
    }
    let pieces = pieces_of_first_lane(&[journal("part0", records)]);
    assert_eq!(pieces.len(), 1);
    assert_eq!(pieces[0].count, 1000);
}

#[test]
fn only_first_attempts_count_as_used_time() {
    let measured = measure_stage(&[eventful_part()]);
    assert_eq!(measured.used_s, 10.0);
    assert_eq!(measured.wasted_s, 30.0);
    assert!(measured.advice.unwrap().starts_with("Fix or waive a,"));
}

#[test]
fn each_second_of_a_shared_gpu_counts_once() {
    let measured = measure_stage(&[
        part_with_one_test("part0", "0", 10.0),
        part_with_one_test("part1", "0", 10.0),
    ]);
    assert_eq!(measured.used_s, 10.0);
    assert_eq!(measured.wasted_s, 0.0);
    assert_eq!(measured.advice, None);
}

#[test]
fn a_gpu_whose_part_ends_early_is_wasted_until_the_job_ends() {
    let measured = measure_stage(&[
        part_with_one_test("part0", "0", 10.0),
        part_with_one_test("part1", "1", 4.0),
    ]);
    assert_eq!(measured.used_s, 14.0);
    assert_eq!(measured.wasted_s, 6.0);
    assert!(
        measured
            .advice
            .unwrap()
            .starts_with("Shorten or split part0,")
    );
}

#[test]
fn a_part_with_more_short_tests_is_to_be_evened_out() {
    let mut records = vec![(0.0, gpus(&["0"]))];
    for second in 0..10 {
        records.push((f64::from(second), start("t")));
        records.push((f64::from(second + 1), end("t", Ending::Passed)));
    }
    let measured = measure_stage(&[
        journal("part0", records),
        part_with_one_test("part1", "1", 4.0),
    ]);
    assert!(measured.advice.unwrap().starts_with("Even out the parts"));
}

#[test]
fn gpus_that_stand_free_between_two_jobs_are_wasted() {
    let journals = [part_with_two_jobs("part0"), part_with_two_jobs("part1")];
    let measured = measure_stage(&journals);
    assert_eq!(measured.used_s, 10.0);
    assert_eq!(measured.wasted_s, 196.0);
    let pieces = pieces_of_first_lane(&journals);
    assert_eq!(pieces[1].activity, Activity::Waiting);
}

#[test]
fn idle_gpus_are_charged_to_the_test_that_hangs() {
    let hanging = vec![
        (0.0, gpus(&["0"])),
        (0.0, start("hangs")),
        (51.0, end("hangs", Ending::TimedOut)),
    ];
    let mut journals = vec![journal("part0", hanging)];
    journals.extend(["1", "2", "3"].map(|device| part_with_one_test(device, device, 4.0)));
    let advice = measure_stage(&journals).advice.unwrap();
    assert!(advice.starts_with("Fix or waive hangs,"), "{advice}");
}

#[test]
fn a_restart_is_charged_to_the_test_that_crashed() {
    let worker = || Record::WorkerStarting { suite: "py".into() };
    let records = vec![
        (0.0, worker()),
        (5.0, start("crashes")),
        (6.0, end("crashes", Ending::Crashed)),
        (6.0, worker()),
        (11.0, start("next")),
        (12.0, end("next", Ending::Passed)),
    ];
    let advice = measure_stage(&[journal("part0", records)]).advice.unwrap();
    assert!(
        advice.starts_with("Fix or waive crashes, after which"),
        "{advice}"
    );
}

#[test]
fn a_test_that_was_cut_off_is_no_use_of_time() {
    for last in [end("a", Ending::NotRun), Record::Finish { stopped: None }] {
        let journals = [journal("part0", vec![(0.0, start("a")), (3.0, last)])];
        assert_eq!(
            pieces_of_first_lane(&journals)[0].activity,
            Activity::CutOff
        );
        assert_eq!(measure_stage(&journals).used_s, 0.0);
    }
}

fn any_record() -> impl Strategy<Value = Vec<Record>> {
    let endings = vec![
        Ending::Passed,
        Ending::Failed,
        Ending::Crashed,
        Ending::TimedOut,
        Ending::NotRun,
    ];
    let devices = prop::sample::subsequence(vec!["0", "1", "2"], 0..=2);
    prop_oneof![
        ("[ab]", prop::sample::select(endings))
            .prop_map(|(id, ending)| vec![start(&id), end(&id, ending)]),
        "[ab]".prop_map(|id| vec![start(&id)]),
        devices.prop_map(|devices| vec![gpus(&devices)]),
        Just(vec![Record::WorkerStarting { suite: "py".into() }]),
        Just(vec![Record::Waiting {
            reason: "GPUs".into()
        }]),
        "[xy]".prop_map(|host| vec![Record::Job { number: 0, host }]),
    ]
}

/// A part that starts within a minute, and has pauses both shorter and longer than a piece.
fn any_journal() -> impl Strategy<Value = Journal> {
    let pause = prop::sample::select(vec![0.0, 0.005, 0.5, 20.0]);
    let steps = prop::collection::vec((pause, any_record()), 0..12);
    (0..60, steps).prop_map(|(second, steps)| {
        let mut at = 0.0;
        let mut records = Vec::new();
        for (pause, step) in steps {
            for record in step {
                at += pause;
                records.push((at, record));
            }
        }
        let mut journal = journal("part0", records);
        journal.begin.started = format!("2030-01-01T00:00:{second:02}Z");
        journal.begin.host = "x".into();
        journal
    })
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn the_minutes_add_up_to_gpus_times_length(
        stages in prop::collection::vec(prop::collection::vec(any_journal(), 1..4), 1..4),
    ) {
        let lanes: Vec<_> = stages.iter().map(|journals| lanes_of(journals)).collect();
        let (usage, _) = measure(&lanes.iter().collect());
        prop_assume!(!usage.gpus.is_empty());

        let whole_s = usage.gpus.len() as f64 * usage.length_s;
        let counted_s = usage.used_s + usage.wasted_s;
        prop_assert!((counted_s + usage.outside_s - whole_s).abs() < 1e-3);
        prop_assert!((usage.seconds.values().sum::<f64>() - counted_s).abs() < 1e-3);
        let mut holds = lanes.iter().flatten().flat_map(|lane| &lane.holds);
        if holds.all(|hold| hold.host == "x") {
            prop_assert_eq!(usage.outside_s, 0.0);
        }
    }
}
