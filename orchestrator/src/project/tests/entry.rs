use proptest::prelude::*;

use super::{assert_says, seeded};
use crate::error::Diagnostic;
use crate::project::lists::entry::{Action, Entry};
use crate::project::syntax::source::Source;

fn parse(line: &str) -> Result<Option<Entry>, Diagnostic> {
    Entry::parse(line, Source::new("list.txt", line).location(1))
}

fn entry(line: &str) -> Entry {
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
        let Entry {
            text,
            timeout,
            isolation,
            waiver,
            ..
        } = entry(&format!("a.py::t {markers}"));
        assert_eq!(
            (&*text, timeout.unwrap().as_secs(), isolation),
            ("a.py::t", 5400, true),
            "{markers}"
        );
        assert_eq!(waiver, Some((Action::Skip, Some("x".into()))));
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
        assert_eq!(
            entry(&format!("t[p] SKIP ({reason}) # note")).waiver,
            Some((Action::Skip, Some(reason.into())))
        );
    }
    assert_eq!(
        entry("t UNSTABLE # (link)").waiver,
        Some((Action::Unstable, None))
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
    for name in ids.into_iter().chain([
        "d -k \"a # SKIP\"",
        "d -k SKIP",
        "d -m timeout",
        "-E 'test(/#/)'",
        "full::t",
    ]) {
        assert_eq!(entry(name).text, name);
        let marked = entry(&format!("{name} TIMEOUT (30s) # it's [1]"));
        assert_eq!(
            (&*marked.text, marked.timeout.map(|time| time.as_secs())),
            (name, Some(30))
        );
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
        assert_says(&parse(line).unwrap_err().message, cause);
    }
}

const PIECES: &str =
    r#"( |#|\[|\]|\(|\)|'|"|,|::|é|a|9|-k|full:|/|SKIP|XFAIL|TIMEOUT|ISOLATION){0,14}"#;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_line_parses_to_a_piece_of_itself_or_is_refused(line in PIECES) {
        if let Ok(Some(entry)) = parse(&line) {
            prop_assert!(!entry.text.is_empty() && entry.listed().contains(&entry.text) && entry.raw == line.trim());

        }
    }

    #[test]
    fn an_id_is_never_refused(parameters in PIECES) {
        for id in [format!("a.py::t[{parameters}]"), format!("a.py::t[a] SKIP {parameters}]")] {
            prop_assert_eq!(parse(&id).map(|entry| entry.map(|entry| entry.raw)), Ok(Some(id)));
        }
    }

    #[test]
    fn markers_come_off_any_parameters_without_a_closing_bracket(parameters in PIECES, minutes in 1..999u64) {
        let id = format!("a.py::t[{}]", parameters.replace(']', ""));
        let entry = entry(&format!("full:B200/{id} ISOLATION TIMEOUT ({minutes}) # note"));
        prop_assert_eq!((entry.text, entry.scope.as_deref(), entry.isolation), (id, Some("B200"), true));
        prop_assert_eq!(entry.timeout.map(|time| time.as_secs()), Some(minutes * 60));
    }
}
