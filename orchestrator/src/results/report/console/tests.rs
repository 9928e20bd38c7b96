//! Tests of the summary and of the progress board.

use proptest::prelude::*;

use super::board::Board;
use super::colour::Colouring;
use super::summary;
use crate::plan::format::Plan;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record};
use crate::results::report::samples::{
    eventful_report, long_logs, report_with_failures, short_logs, span,
};
use crate::results::verdict::samples::{
    attempt, ended, finish, journal, plan, ran, settled, start,
};
use crate::results::verdict::{Scope, judge};
use crate::runners::ending::Ending;

/// Gives the board some records of one part, and returns the log lines that they cause.
fn log_lines(board: &mut Board, part: usize, records: &[Vec<Record>]) -> Vec<String> {
    let mut lines = Vec::new();
    for record in records.iter().flatten() {
        if let Some(line) = board.record(part, record, 0.0) {
            lines.push(line.text);
        }
    }
    lines
}

#[test]
fn the_summary_of_an_eventful_run() {
    let report = eventful_report();
    let text = summary::render(
        &report,
        "my results",
        &short_logs,
        Colouring::Off,
        &mut Default::default(),
    );
    insta::assert_snapshot!(text);
}

#[test]
fn the_summary_of_many_loud_failures_stays_bounded() {
    let report = report_with_failures(400);
    let text = summary::render(
        &report,
        "out",
        &long_logs,
        Colouring::Off,
        &mut Default::default(),
    );
    assert!(text.lines().count() < 4000);
    assert!(text.ends_with("0 passed, 400 failed, 0 skipped\n"));
}

#[test]
fn the_board_follows_retries_and_take_overs() {
    let first_records = [
        vec![Record::ServerStarting {
            server: "api".into(),
            log: String::new(),
        }],
        vec![Record::ServerReady {
            server: "api".into(),
            took_s: 61.0,
        }],
        ran("a", Ending::Failed),
        ran("a", Ending::Passed),
        start("b"),
    ];
    let second_records = [
        ran("d", Ending::Crashed),
        vec![Record::TookOver {
            from: "part0".into(),
            count: 1,
        }],
        ran("c", Ending::Passed),
        finish(None),
    ];
    let plan = plan(&[&["a", "b", "c"], &["d"]]);
    let mut board = Board::new(&plan, &[0, 1], Colouring::Off);

    let mut lines = log_lines(&mut board, 0, &first_records);
    lines.extend(log_lines(&mut board, 1, &second_records));
    // The three terminals are roomy, too narrow for bars, and too low for both parts.
    lines.push(board.draw(0.5, 24, 80));
    lines.push(board.draw(3.0, 24, 30));
    lines.push(board.draw(3.0, 3, 80));
    insta::assert_snapshot!(lines.join("\n"));
}

/// Pieces of CI systems' commands, and characters that could break or rewrite a line.
const DANGEROUS_PIECES: &[&str] = &[
    "::error::",
    "#",
    "##",
    "[",
    "##[",
    "\n",
    "\r",
    " ",
    "\0",
    "\x1b[1A",
    "\x1b",
    "\u{9b}",
    "\u{85}",
    "é",
];

/// The summary and the log lines of a run that has `text` wherever users' text can stand.
fn console_output_with(text: &str) -> String {
    let plan = Plan {
        stage: text.into(),
        skipped_files: settled(text),
        ..plan(&[&[text]])
    };
    let fault = Fault::new(FaultCode::Other(text.into()), Severity::Error, text);
    let records = [
        ended(Attempt {
            reason: Some(text.into()),
            output: Some(span("log")),
            ..attempt(text, Ending::Failed)
        }),
        vec![Record::Fault(fault)],
        vec![Record::Waiting {
            reason: text.into(),
        }],
        vec![Record::Leaked {
            by: text.into(),
            processes: vec![text.into()],
        }],
    ];
    let report = judge(&plan, &[journal(&plan, 0, &records)], Scope::Whole);
    let summary = summary::render(
        &report,
        text,
        &|_, _| text.to_owned(),
        Colouring::Off,
        &mut Default::default(),
    );

    let mut board = Board::new(&plan, &[0], Colouring::Off);
    summary + &log_lines(&mut board, 0, &records).join("\n")
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn users_text_is_never_a_command_on_the_console(
        pieces in prop::collection::vec(prop::sample::select(DANGEROUS_PIECES), 1..12),
    ) {
        for line in console_output_with(&pieces.concat()).split('\n') {
            prop_assert!(!line.trim_start().starts_with("::"), "{line:?}");
            prop_assert!(!line.contains("##["), "{line:?}");
            prop_assert!(!line.contains(char::is_control), "{line:?}");
        }
    }
}
