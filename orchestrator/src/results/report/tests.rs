use proptest::prelude::*;

use super::progress::Board;
use super::{junit, summary, text};
use crate::plan::format::Plan;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record, Stop};
use crate::results::journal::span::Span;
use crate::results::verdict::samples::*;
use crate::results::verdict::{Report, Scope, judge};
use crate::runners::ending::Ending::{self, *};

fn span(file: &str) -> Span {
    Span {
        file: file.into(),
        start: 0,
        end: 1,
    }
}

fn logs(part: Option<&str>, span: &Span) -> String {
    format!(
        "\x1b[31mtext\x1b[0m of\n\t{}/{}\n",
        part.unwrap_or("."),
        span.file
    )
}

fn logged(id: &str, ending: Ending, file: &str) -> Vec<Record> {
    let server_logs = [("api".into(), span("api.log"))].into();
    ended(Attempt {
        output: Some(span(file)),
        server_logs,
        ..attempt(id, ending)
    })
}

/// A run in which most of what can happen did.
fn eventful() -> Report {
    let first = ["a.py::ok", "a.py::K::bad[x::y]", "a.py::coin"];
    let (waived, unimportable, skipped_files) = (
        settled("a.py::waived"),
        settled("broken.py"),
        settled("gpu.py"),
    );
    let plan = Plan {
        waived,
        unimportable,
        skipped_files,
        ..plan(&[&first, &["b.py::one", "b.py::two"]])
    };
    let server = Fault {
        output: Some(span("api.log")),
        ..Fault::new(FaultCode::ServerStart, Severity::Error, "api exited")
    };
    let records = [
        vec![Record::ImportFailed {
            entry: "broken.py".into(),
            output: span("import.log"),
        }],
        ran(first[0], Passed),
        logged(first[1], Crashed, "first.log"),
        logged(first[1], Failed, "second.log"),
        logged(first[2], TimedOut, "coin.log"),
        ran(first[2], Passed),
        vec![Record::Leaked {
            by: "server api".into(),
            processes: vec!["77 sleep 60".into()],
        }],
        finish(None),
    ];
    let mut parts = [
        journal(&plan, 0, &records),
        journal(
            &plan,
            1,
            &[
                vec![Record::Fault(server)],
                ran("b.py::one", NotRun),
                ran("b.py::two", NotRun),
                finish(None),
            ],
        ),
    ];
    (parts[0].begin.degraded, parts[0].begin.partial) = (Some("no B200 here".into()), true);
    judge(&plan, &parts, Scope::Whole)
}

#[test]
fn the_summary_of_an_eventful_run() {
    insta::assert_snapshot!(summary::render(&eventful(), "my results", &logs, false));
}

#[test]
fn the_junit_of_an_eventful_run() {
    insta::assert_snapshot!(junit::text(&eventful(), &logs).unwrap());
}

#[test]
fn junit_is_red_when_the_run_is_though_no_test_is() {
    let plan = plan(&[&["a"]]);
    for (stop, errors) in [
        (None, 0),
        (Some(Stop::Signal(2)), 1),
        (Some(Stop::GlobalTimeout), 1),
    ] {
        let report = judge(
            &plan,
            &[journal(&plan, 0, &[ran("a", Passed), finish(stop)])],
            Scope::Whole,
        );
        assert_eq!(junit::render(&report, &logs).errors, errors);
    }
}

#[test]
fn many_loud_failures_stay_bounded() {
    let ids: Vec<String> = (0..400).map(|n| format!("t{n}")).collect();
    let plan = plan(&[&ids.iter().map(String::as_str).collect::<Vec<_>>()]);
    let records = [
        ids.iter()
            .flat_map(|id| logged(id, Failed, "log"))
            .collect(),
        finish(None),
    ];
    let report = judge(&plan, &[journal(&plan, 0, &records)], Scope::Whole);
    let loud = format!("{}last words", "noise noise noise\n".repeat(500));
    let xml = junit::render_within(1 << 20, &report, &|_, _| loud.clone())
        .to_string()
        .unwrap();
    assert!(xml.len() < 5 << 18 && xml.matches("last words").count() == 800);
    let console = summary::render(&report, "out", &|_, _| loud.clone(), false);
    assert!(
        console.lines().count() < 4000 && console.ends_with("0 passed, 400 failed, 0 skipped\n")
    );
}

#[test]
fn the_board_follows_retries_and_take_overs() {
    let mut board = Board::new(&plan(&[&["a", "b", "c"], &["d"]]), &[0, 1], false);
    let took = vec![Record::Took {
        from: "part0".into(),
        count: 1,
    }];
    let mut said = Vec::new();
    for (part, records) in [
        (
            0,
            vec![Record::ServerStarting {
                server: "api".into(),
                log: String::new(),
            }],
        ),
        (
            0,
            vec![Record::ServerReady {
                server: "api".into(),
                took_s: 61.0,
            }],
        ),
        (0, [ran("a", Failed), ran("a", Passed), start("b")].concat()),
        (
            1,
            [ran("d", Crashed), took, ran("c", Passed), finish(None)].concat(),
        ),
    ] {
        said.extend(
            records
                .iter()
                .filter_map(|record| board.record(part, record, 0.0))
                .map(|news| news.text),
        );
    }
    said.extend([
        board.draw(0.5, 24, 80),
        board.draw(3.0, 24, 30),
        board.draw(3.0, 3, 80),
    ]);
    insta::assert_snapshot!(said.join("\n"));
}

#[test]
fn a_broken_escape_sequence_takes_no_more_than_its_line() {
    assert_eq!(
        text::printable("a\x1b]0;title\nb\x1b[2Kc\0\r\nd\re\x1b"),
        "a\nbc\nd\ne"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn users_text_is_never_a_command_on_the_console(
        pieces in prop::collection::vec(prop::sample::select(
            &["::error::", "#", "##", "[", "##[", "\n", "\r", " ", "\0", "\x1b[1A", "\x1b", "\u{9b}", "\u{85}", "é"][..],
        ), 1..12),
    ) {
        let words = pieces.concat();
        let plan = Plan { stage: words.clone(), skipped_files: settled(&words), ..plan(&[&[&words]]) };
        let records = [
            ended(Attempt { reason: Some(words.clone()), output: Some(span("log")), ..attempt(&words, Failed) }),
            vec![Record::Fault(Fault::new(FaultCode::Other(words.clone()), Severity::Error, &words)), Record::Waiting { reason: words.clone() }],
            vec![Record::Leaked { by: words.clone(), processes: vec![words.clone()] }],
        ];
        let report = judge(&plan, &[journal(&plan, 0, &records)], Scope::Whole);
        let mut said = summary::render(&report, &words, &|_, _| words.clone(), false);
        let mut board = Board::new(&plan, &[0], false);
        said.extend(records.concat().iter().filter_map(|record| Some(board.record(0, record, 0.0)?.text + "\n")));
        for line in said.split('\n') {
            prop_assert!(!line.trim_start().starts_with("::") && !line.contains("##["), "{line:?}");
            prop_assert!(!line.contains(char::is_control), "{line:?}");
        }
    }
}
