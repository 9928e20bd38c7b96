//! Tests of the syntax of one line.

use std::time::Duration;

use proptest::prelude::*;

use super::{Action, Entry, InlineWaiver};
use crate::error::Diagnostic;
use crate::project::syntax::source::Source;
use crate::project::test_support::{assert_contains, fixed_seed};

fn parse(line: &str) -> Result<Option<Entry>, Diagnostic> {
    Entry::parse(line, Source::new("list.txt", line).location(1))
}

fn parse_valid(line: &str) -> Entry {
    parse(line).unwrap().unwrap()
}

#[test]
fn markers_combine_in_any_order() {
    for markers in [
        "TIMEOUT (90) ISOLATION SKIP (x)",
        "ISOLATION,TIMEOUT(90)  SKIP(x) # note",
        "SKIP (x) TIMEOUT (1h 30m), ISOLATION",
        "\tskip (x) and more words ISOLATION Timeout ( 90 )#x",
    ] {
        let entry = parse_valid(&format!("a.py::t {markers}"));
        assert_eq!(entry.text, "a.py::t", "{markers}");
        assert_eq!(entry.timeout, Some(Duration::from_secs(5400)), "{markers}");
        assert!(entry.isolation, "{markers}");
        assert_eq!(
            entry.waiver,
            Some(InlineWaiver {
                action: Action::Skip,
                reason: Some("x".into())
            })
        );
    }
}

#[test]
fn reasons_are_free_text() {
    for reason in [
        "a (b) c",
        "a (b",
        "https://x/1#c2",
        "was XFAIL before",
        "it's [odd",
    ] {
        let entry = parse_valid(&format!("t[p] SKIP ({reason}) # note"));
        assert_eq!(
            entry.waiver,
            Some(InlineWaiver {
                action: Action::Skip,
                reason: Some(reason.into())
            })
        );
    }
}

#[test]
fn a_comment_is_not_a_reason() {
    let entry = parse_valid("t UNSTABLE # (link)");
    assert_eq!(
        entry.waiver,
        Some(InlineWaiver {
            action: Action::Unstable,
            reason: None
        })
    );
}

#[test]
fn awkward_names_stay_whole() {
    let ids = [
        "t[a SKIP (b)]",
        "t[x # y]",
        "t[[]",
        "t[]]",
        "t[it's]",
        "t[a] SKIP b]",
        "t[a] SKIP (b)]",
        "t[(]",
        "t[é: \"]",
    ];
    let selectors = [
        "d -k \"a # SKIP\"",
        "d -k SKIP",
        "d -m timeout",
        "-E 'test(/#/)'",
        "full::t",
    ];
    for name in ids.into_iter().chain(selectors) {
        assert_eq!(parse_valid(name).text, name);
        let with_marker = parse_valid(&format!("{name} TIMEOUT (30s) # it's [1]"));
        assert_eq!(with_marker.text, name);
        assert_eq!(with_marker.timeout, Some(Duration::from_secs(30)));
    }
}

#[test]
fn a_wrong_marker_names_its_cause() {
    for (line, cause) in [
        ("t TIMEOUT 90", "in parentheses"),
        ("t[p] TIMEOUT 90 ISOLATION", "in parentheses"),
        ("t TIMEOUT (1.5)", "whole minutes"),
        ("t TIMEOUT (0)", "above 0"),
        ("t TIMEOUT (99999999999999999999)", "30 days"),
        ("t TIMEOUT (1) TIMEOUT (2)", "twice"),
        ("t SKIP [bug 1]", "not in parentheses"),
        ("t SKIP ()", "empty"),
        ("t SKIP (open", "has no `)`"),
        ("t SKIP XFAIL", "one of"),
        ("full:B200", "full:SCOPE/NAME"),
        (&"t".repeat(20_000), "limit"),
    ] {
        assert_contains(&parse(line).unwrap_err().message, cause);
    }
}

/// Generates random text from the tokens that mean something to the parser.
const RANDOM_TOKENS: &str =
    r#"( |#|\[|\]|\(|\)|'|"|,|::|é|a|9|-k|full:|/|SKIP|XFAIL|TIMEOUT|ISOLATION){0,14}"#;

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn a_parsed_name_is_a_piece_of_its_line(line in RANDOM_TOKENS) {
        if let Ok(Some(entry)) = parse(&line) {
            prop_assert!(!entry.text.is_empty());
            let listed = entry.as_listed();
            prop_assert!(listed.contains(&entry.text));
            prop_assert_eq!(entry.raw, line.trim());
        }
    }

    #[test]
    fn an_id_is_never_refused(parameters in RANDOM_TOKENS) {
        let plain_id = format!("a.py::t[{parameters}]");
        let id_with_marker_word = format!("a.py::t[a] SKIP {parameters}]");
        for id in [plain_id, id_with_marker_word] {
            prop_assert_eq!(parse_valid(&id).raw, id);
        }
    }

    #[test]
    fn markers_are_found_after_any_parameters_without_a_closing_bracket(
        parameters in RANDOM_TOKENS,
        minutes in 1..999u64,
    ) {
        let id = format!("a.py::t[{}]", parameters.replace(']', ""));
        let entry = parse_valid(&format!("full:B200/{id} ISOLATION TIMEOUT ({minutes}) # note"));
        prop_assert_eq!(entry.text, id);
        prop_assert_eq!(entry.scope.as_deref(), Some("B200"));
        prop_assert!(entry.isolation);
        prop_assert_eq!(entry.timeout, Some(Duration::from_secs(minutes * 60)));
    }
}
