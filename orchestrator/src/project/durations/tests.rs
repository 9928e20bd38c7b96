//! Tests of reading, writing and updating durations files.

use std::collections::BTreeMap;

use super::{Durations, PytestSplitFile};
use crate::project::test_support::assert_contains;

fn durations(tests: &[(&str, f64)], setup: &[(&str, f64)]) -> Durations {
    Durations {
        tests: table(tests),
        setup: table(setup),
    }
}

fn table(times: &[(&str, f64)]) -> BTreeMap<String, f64> {
    times
        .iter()
        .map(|&(key, seconds)| (key.to_owned(), seconds))
        .collect()
}

#[test]
fn every_format_is_read() {
    let flat = durations(&[("a.py::x", 1.5), ("a.py::y", 2.0)], &[]);
    for (text, expected) in [
        ("", Durations::default()),
        (" \r\n", Durations::default()),
        ("{}", Durations::default()),
        (r#"{"a.py::y": 2, "a.py::x": 1.5}"#, flat.clone()),
        (r#"[["a.py::x", 1.5], ["a.py::y", 2]]"#, flat.clone()),
        (
            r#"{"tests": {"a.py::x": 1.5, "a.py::y": 2}, "version": 1}"#,
            flat,
        ),
        (
            r#"{"version": 1, "setup": {"server:tiny": 48}}"#,
            durations(&[], &[("server:tiny", 48.0)]),
        ),
        (
            r#"{"test_unittests.py::test_unittests_v2[unittest/a[b]]": 3}"#,
            durations(&[("unittest/a[b]", 3.0)], &[]),
        ),
    ] {
        assert_eq!(Durations::parse("d.json", text), Ok(expected), "{text}");
    }
}

#[test]
fn an_error_names_its_cause_and_line() {
    for (text, line, phrases) in [
        ("{\n\"a\": 1,\n\"b\": -2\n}", 3, &["-2", "`b`"][..]),
        ("{\n\"a\": \"slow\",\n\"b\": 2\n}", 2, &["slow", "`a`"]),
        (
            "{\"version\": 1,\n\"setup\": {\"a.py\": null\n}}",
            2,
            &["null", "`a.py`"],
        ),
        ("[[\"a\", 1],\n[\"b\", 1e30]]", 2, &["`b`"]),
        ("[[\"a\"]]", 1, &["a pair"]),
        (
            "{\"a\": 1,\n<<<<<<< HEAD\n",
            2,
            &["a merge-conflict marker"],
        ),
        ("{\"a\": NaN}", 1, &["not valid JSON"]),
        ("{\"version\": 1,\n\"test\": {}}", 2, &["`test`", "`tests`"]),
        (
            "{\"tests\": [true], \"version\": 2}",
            0,
            &["version 2", "version 1"],
        ),
        ("7", 1, &["an object"]),
    ] {
        let error = Durations::parse("d.json", text).unwrap_err();
        for phrase in phrases {
            assert_contains(&error.message, phrase);
        }
        assert_eq!(error.location.unwrap().line, line, "{text}");
    }
}

#[test]
fn an_error_in_a_long_line_quotes_only_its_surroundings() {
    let text = format!("{{{}\"bad\": true}}", "\"é\": 1, ".repeat(1000));
    let error = Durations::parse("d.json", &text).unwrap_err();
    let quoted = error.location.unwrap().text;
    assert!(quoted.len() < 300, "{quoted}");
    assert!(quoted.ends_with("\"bad\": true}"), "{quoted}");
}

#[test]
fn text_is_sorted_rounded_and_stable() {
    let text = durations(
        &[
            ("b.py::t[\"\n]", 2.0),
            ("a.py::t", 0.123456),
            ("c.py::t", 0.0001),
        ],
        &[],
    )
    .to_text();
    insta::assert_snapshot!(text, @r#"
    {
      "version": 1,
      "tests": {
        "a.py::t": 0.1235,
        "b.py::t[\"\n]": 2.0,
        "c.py::t": 0.0001
      },
      "setup": {}
    }
    "#);
    assert_eq!(Durations::parse("d.json", &text).unwrap().to_text(), text);
}

#[test]
fn an_update_averages_changes_and_ignores_noise() {
    let mut stored = durations(
        &[
            ("changed", 10.0),
            ("noisy", 10.0),
            ("tiny", 0.001),
            ("elsewhere", 4.0),
        ],
        &[],
    );
    let measured = [
        ("changed", 20.0),
        ("noisy", 11.0),
        ("tiny", 0.009),
        ("new", 3.0),
    ];
    stored.update_with(&durations(&measured, &[]), |_| false);
    let expected = [
        ("changed", 15.0),
        ("noisy", 10.0),
        ("tiny", 0.001),
        ("elsewhere", 4.0),
        ("new", 3.0),
    ];
    assert_eq!(stored, durations(&expected, &[]));
}

#[test]
fn an_update_removes_deleted_tests_and_unused_or_negligible_set_ups() {
    let mut stored = durations(
        &[
            ("a.py::K::gone", 1.0),
            ("a.py::x", 1.0),
            ("b.py::x", 1.0),
            ("engine::it m::x", 1.0),
        ],
        &[
            ("a.py", 2.0),
            ("a.py::K", 9.0),
            ("b.py", 5.0),
            ("engine::it", 1.0),
            ("server:tiny", 8.0),
        ],
    );
    let measured = durations(&[], &[("b.py", 0.001)]);
    stored.update_with(&measured, |id| id.ends_with("gone"));
    let expected = durations(
        &[("a.py::x", 1.0), ("b.py::x", 1.0), ("engine::it m::x", 1.0)],
        &[("a.py", 2.0), ("engine::it", 1.0), ("server:tiny", 8.0)],
    );
    assert_eq!(stored, expected);
}

#[test]
fn a_set_up_moved_out_of_a_test_is_not_counted_twice() {
    let mut stored = durations(&[("a.py::K::first", 51.0)], &[]);
    let measured = durations(&[("a.py::K::first", 1.0)], &[("a.py::K", 50.0)]);
    stored.update_with(&measured, |_| false);
    assert_eq!(stored, measured);
}

#[test]
fn a_pytest_split_file_is_distinguished_from_our_format() {
    for (name, text, expected) in [
        ("d.json", r#"{"a.py::x": 1}"#, true),
        ("d.json", r#"[["a.py::x", 1]]"#, true),
        ("tests/.test_durations", "", true),
        ("d.json", "", false),
        (".test_durations", r#"{"version": 1}"#, false),
        (".test_durations", r#"{"version": 1, "tests": {}}"#, false),
    ] {
        assert_eq!(
            PytestSplitFile::recognise(name, text).is_some(),
            expected,
            "{name}: {text}"
        );
    }
}

#[test]
fn a_pytest_split_file_keeps_its_keys_and_digits_and_adds_set_up_to_its_tests() {
    let text = r#"{"a.py::gone": 1, "a.py::x": 10, "other.py::é": 0.123456789,
        "test_unittests.py::test_unittests_v2[unittest/b.py]": 3}"#;
    let mut file = PytestSplitFile::recognise("d.json", text).unwrap();
    let measured = durations(
        &[("a.py::x", 1.0), ("a.py::y", 2.0)],
        &[("a.py", 6.0), ("server:llm", 50.0)],
    );
    file.update_with(&measured, |id| ["a.py::gone", "other.py::é"].contains(&id));
    let expected = r#"{
    "a.py::x": 7.0,
    "a.py::y": 5.0,
    "other.py::\u00e9": 0.123456789,
    "test_unittests.py::test_unittests_v2[unittest/b.py]": 3.0
}
"#;
    assert_eq!(file.to_text(), expected);
}
