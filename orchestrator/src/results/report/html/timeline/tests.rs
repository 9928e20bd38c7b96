//! Tests of the timeline, from journals to lanes, usage and advice.

use index_vec::index_vec;

use super::advice;
use super::lane::{Activity, Lanes, Piece};
use super::tracer::trace_lanes;
use super::usage::measure;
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
    assert_eq!(measured.wasted_s, 24.0);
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
    assert!(measured.advice.unwrap().starts_with("Even out the parts"));
}

#[test]
fn the_time_between_two_jobs_costs_no_gpu() {
    let journals = [part_with_two_jobs("part0"), part_with_two_jobs("part1")];
    let measured = measure_stage(&journals);
    assert_eq!(measured.used_s, 10.0);
    assert_eq!(measured.wasted_s, 0.0);
    let pieces = pieces_of_first_lane(&journals);
    assert_eq!(pieces[1].activity, Activity::Waiting);
}
