//! Tests of reading list files and selecting their entries.

use super::{Lists, select};
use crate::project::lists::condition::MissingFact;
use crate::project::lists::facts::Facts;
use crate::project::test_support::{assert_contains, error_text};

/// A file with the context `l0` and one block. The condition is on line 3, and the entries, which
/// are given one a line, start on line 5.
fn list(condition: &str, entries: &str) -> String {
    let items = entries.replace('\n', "\n  - ");
    format!("version: 0.0.1\nl0:\n- condition: {condition}\n  tests:\n  - {items}\n")
}

/// The entries of `l0` that a stage with these facts and the scope `B200` selects.
fn selected(file: &str, text: &str, facts: &str, missing_fact: MissingFact) -> Vec<String> {
    let mut lists = Lists::default();
    lists.add(file, text).unwrap();
    let blocks = &lists.context("l0").unwrap().blocks;
    let facts = Facts::from_json(facts).unwrap();
    let scopes = ["B200".to_owned()];
    let entries = select(blocks, &facts, missing_fact, Some(&scopes));
    entries.iter().map(|entry| entry.text.clone()).collect()
}

#[test]
fn conditions_match_as_in_tensorrt_llm() {
    for (condition, value, matches) in [
        ("{}", r#""a""#, true),
        ("{terms: {x: a}}", r#""A""#, false),
        ("{terms: {x: a}}", "null", true),
        ("{terms: {x: [a, b]}}", r#""b""#, true),
        ("{terms: {x: True}}", "true", true),
        ("{terms: {x: true}}", "false", false),
        ("{terms: {x: 4}}", r#""4.0""#, true),
        ("{terms: {x: a}, wildcards: {x: b}}", r#""a""#, false),
        ("{ranges: {x: {gt: 80000}}}", r#""143771.0""#, true),
        ("{ranges: {x: {gt: 2}}}", "2", false),
        ("{ranges: {x: {gte: 2, lte: 2}}}", "2", true),
        ("{ranges: {x: {lt: 9.0}}}", "9", false),
        ("{ranges: {x: {gte: 0}}}", r#""na""#, false),
        (
            "{wildcards: {x: ['*a10*', '*h100*']}}",
            r#""DGX_H100""#,
            true,
        ),
        ("{wildcards: {x: h100}}", r#""H100 PCIe""#, false),
        ("{wildcards: {x: 'g[bh]?00**'}}", r#""GB200/x""#, true),
        ("{wildcards: {x: 'a[*'}}", r#""a[b""#, true),
    ] {
        let facts = format!(r#"{{"x": {value}}}"#);
        let entries = selected("a.yml", &list(condition, "t"), &facts, MissingFact::Passes);
        assert_eq!(!entries.is_empty(), matches, "{condition} against {value}");
    }
}

#[test]
fn an_exact_match_needs_every_fact() {
    let text = list("{terms: {x: a}}", "t");
    assert!(selected("a.yml", &text, "{}", MissingFact::Fails).is_empty());
}

#[test]
fn every_shape_gives_the_same_entries() {
    let lines = "t[x # y] # note\nfull:B200/u\nfull:A10/v\nfull:B200/u\nw[${HOME}]";
    let cases = format!(
        "defaults: {{nodes: 2}}\ntests:\n- case: {}\n  launch: {{}}",
        lines.replace('\n', "\n- case: ")
    );
    for (file, text) in [
        ("a.yml", &*list("{}", lines)),
        ("qa/l0.yml", &cases),
        ("qa/l0.TXT", lines),
    ] {
        assert_eq!(
            selected(file, text, "{}", MissingFact::Passes),
            ["t[x # y]", "u", "w[${HOME}]"],
            "{file}"
        );
    }
}

#[test]
fn a_broken_list_is_refused_with_line_and_cause() {
    // The "billion laughs": each anchor holds nine aliases of the one before it.
    let nested_aliases: String = (1..9)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    for (text, cause) in [
        (list("{}", "t[a: b]"), ":5: this list item became a map"),
        (list("{}", "# t"), ":5: an empty list item"),
        (
            list("{}", "t") + "  tests: []",
            ":6: the key `tests` appears twice",
        ),
        (list("{}", "t") + "\t- u", ":6: a tab"),
        (list("{}", "t") + "=======", ":6: a merge-conflict marker"),
        (list("{}", "t") + "% if x:", ":6: a Mako directive"),
        (list("{}", "${skipIf(x)}"), ":5: a Mako directive"),
        (
            list("{}", "t") + "  terms: {a: b}",
            ":6: `terms` is outside",
        ),
        (list("{}", "t") + "- u", ":6: expected a block"),
        (
            list("{}", "t") + "---\nl1: []",
            ":7: a second YAML document",
        ),
        (list("{range: {}}", "t"), "did you mean `ranges`"),
        (
            list("{ranges: {x: {ge: 1}}}", "t"),
            ":3: ranges.x: `ge` is not",
        ),
        (list("{ranges: {x: {gt: many}}}", "t"), "expected a number"),
        (list("", "t"), ":3: `condition` holds nothing"),
        (
            list("{}", "t").replace("0.0.1", "2"),
            ":1: the list's `version`",
        ),
        (
            list(&("[".repeat(40) + &"]".repeat(40)), "t"),
            "nested deeper",
        ),
        (
            format!("a0: &a0 x\n{nested_aliases}"),
            "aliases expand past",
        ),
        ("a: &a [*a]".into(), "alias"),
    ] {
        let errors = error_text(Lists::default().add("a.yml", &text));
        assert_contains(&errors, cause);
    }
}

#[test]
fn a_context_belongs_to_one_file() {
    let mut lists = Lists::default();
    lists.add("a.yml", &list("{}", "t")).unwrap();
    let errors = error_text(lists.add("b.yml", &list("{}", "u")));
    assert_contains(&errors, "b.yml:2: the context `l0` is also in a.yml");
}
