use super::advice;
use super::causes::cause;
use super::timeline::{Kind, Lane, lanes};
use super::usage::measure;
use crate::results::journal::Journal;
use crate::results::journal::record::{Attempt, Begin, Line, Record};
use crate::runners::ending::Ending;
use crate::runners::test_id::TestId;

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

/// A part that holds `device` from the start, for one test of so many seconds.
fn one_test(part: &str, device: &str, seconds: f64) -> Journal {
    let records = [
        (0.0, gpus(&[device])),
        (0.0, start(part)),
        (seconds, end(part, Ending::Passed)),
    ];
    journal(part, records.into())
}

fn lanes_of(journals: &[Journal]) -> Vec<Lane> {
    lanes(&Vec::from_iter(journals))
}

fn eventful() -> Journal {
    let mut with_fixture = Attempt::new("a", Ending::Failed, None);
    with_fixture.setup.insert("test_a.py".into(), 1.0);
    let records = vec![
        (
            1.0,
            Record::Waiting {
                reason: "2 GPUs".into(),
            },
        ),
        (3.0, gpus(&["0", "1"])),
        (
            3.0,
            Record::ServerStarting {
                server: "engine".into(),
                log: String::new(),
            },
        ),
        (
            7.0,
            Record::ServerReady {
                server: "engine".into(),
                took_s: 4.0,
            },
        ),
        (7.0, Record::WorkerStarting { suite: "py".into() }),
        (8.0, start("a")),
        (11.0, Record::End(Box::new(with_fixture))),
        (11.0, Record::WorkerStarting { suite: "py".into() }),
        (12.0, start("a")),
        (16.0, end("a", Ending::Passed)),
        (16.0, start("b")),
        (19.0, end("b", Ending::Passed)),
        (20.0, Record::Finish { stopped: None }),
    ];
    journal("part0", records)
}

#[test]
fn a_lane_accounts_for_every_moment() {
    use Kind::*;
    let lanes = lanes_of(&[eventful()]);
    let ends: Vec<_> = lanes[0]
        .pieces
        .iter()
        .map(|piece| (piece.kind, piece.to as u32))
        .collect();
    let expected = [
        (Setup, 1),
        (Waiting, 3),
        (Server, 7),
        (Setup, 8),
        (Setup, 9),
        (Failed, 11),
        (Retry, 16),
        (Test, 19),
        (Idle, 20),
    ];
    assert_eq!(ends, expected);
    assert!(
        lanes[0]
            .pieces
            .windows(2)
            .all(|pair| pair[0].to == pair[1].from)
    );
}

#[test]
fn many_short_tests_are_one_piece() {
    let records = (0..1000)
        .map(f64::from)
        .flat_map(|at| [(at, start("t")), (at + 1.0, end("t", Ending::Passed))]);
    let lanes = lanes_of(&[journal("part0", records.collect())]);
    assert_eq!(
        lanes[0]
            .pieces
            .iter()
            .map(|piece| piece.count)
            .collect::<Vec<_>>(),
        [1000]
    );
}

#[test]
fn each_second_of_a_gpu_counts_once() {
    for (journals, used, wasted, change) in [
        (vec![eventful()], 10.0, 24.0, Some("Fix or waive a,")),
        (
            vec![one_test("part0", "0", 10.0), one_test("part1", "0", 10.0)],
            10.0,
            0.0,
            None,
        ),
        (
            vec![one_test("part0", "0", 10.0), one_test("part1", "1", 4.0)],
            14.0,
            6.0,
            Some("Even out the parts"),
        ),
    ] {
        let lanes = lanes_of(&journals);
        let (usage, costs) = measure(&[&lanes]);
        assert_eq!((usage.used_s, usage.wasted_s), (used, wasted));
        let advice = advice::best(&costs, used + wasted).map(|advice| advice.change);
        assert_eq!(
            advice
                .as_deref()
                .map(|text| &text[..change.map_or(0, str::len)]),
            change
        );
    }
}

#[test]
fn the_time_between_two_jobs_costs_no_gpu() {
    let resumed = |part| {
        let mut journal = one_test(part, part, 2.0);
        journal.lines.push(Line {
            at: 100.0,
            record: Record::Job {
                number: 1,
                host: String::new(),
            },
        });
        journal.lines.extend(
            one_test(part, part, 3.0)
                .lines
                .into_iter()
                .map(|line| Line {
                    at: line.at + 100.0,
                    ..line
                }),
        );
        journal
    };
    let lanes = lanes_of(&[resumed("part0"), resumed("part1")]);
    let (usage, _) = measure(&[&lanes]);
    assert_eq!(
        (usage.used_s, usage.wasted_s, lanes[0].pieces[1].kind),
        (10.0, 0.0, Kind::Waiting)
    );
}

#[test]
fn failures_share_a_cause_when_only_noise_differs() {
    for (first, second, same) in [
        (
            ("a", "OOM: tried 20.00 MiB at 0x7f01"),
            ("b", "OOM: tried 1.5 GiB at 0x55ab"),
            true,
        ),
        (
            ("a", "refused: port 20001"),
            ("b", "refused: port 20002"),
            true,
        ),
        (
            ("a", "exited with code -9"),
            ("b", "exited with code -11"),
            false,
        ),
        (
            ("a", "500 Server Error for url"),
            ("b", "503 Server Error for url"),
            false,
        ),
        (("a", "HTTP 500"), ("b", "HTTP 404"), false),
        (
            ("a", "killed by signal 9"),
            ("b", "killed by signal 11"),
            false,
        ),
        (("a[1]", "assert 1 == 2"), ("a[2]", "assert 3 == 4"), true),
        (
            ("a", "AssertionError: assert 1 == 2"),
            ("b", "AssertionError: assert 1 == 2"),
            false,
        ),
    ] {
        assert_eq!(
            cause(&TestId::guess(first.0), first.1) == cause(&TestId::guess(second.0), second.1),
            same,
            "{first:?} {second:?}"
        );
    }
}
