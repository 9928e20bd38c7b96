use proptest::prelude::*;

use super::seeded;
use crate::project::syntax::nearest::nearest;
use crate::project::syntax::pattern::Pattern;
use crate::project::syntax::template::{Placeholder, expand};
use crate::project::syntax::values::{Size, Time};

#[test]
fn placeholders_are_filled_once_and_other_braces_stay() {
    let lookup = |placeholder: Placeholder| match placeholder {
        Placeholder::Port => Some("80".into()),
        Placeholder::ServerUrl("a.b") => Some("{port}".into()),
        _ => None,
    };
    let text = r#"{"p": {port}} ${port} {{port}} {servers.a.b.url} {pid} {}"#;
    assert_eq!(
        expand(text, lookup),
        r#"{"p": 80} ${port} {port} {port} {pid} {}"#
    );
}

#[test]
fn times_and_sizes_need_a_unit() {
    assert_eq!(
        ["90s", "1.5m", "1m 30s", "90 S"].map(|text| text.parse().ok()),
        [Some(Time::seconds(90)); 4]
    );
    assert_eq!(
        ["90", "-1s", "31d", ""].map(|text| text.parse::<Time>().ok()),
        [None; 4]
    );
    assert_eq!(
        ["1.5 GiB", "2mb"].map(|text| text.parse().ok()),
        [Some(Size(3 << 29)), Some(Size(2_000_000))]
    );
    assert_eq!(
        ["10", "10G", "0GiB", "GiB"].map(|text| text.parse::<Size>().ok()),
        [None; 4]
    );
}

#[test]
fn the_nearest_name_is_found_among_many_alike() {
    let ids: Vec<_> = (0..5000)
        .map(|n| format!("api/test_{}.py::test_generate[{n}]", n % 7))
        .collect();
    let found = nearest(
        "api/test_2.py::test_generete[1234]",
        ids.iter().map(String::as_str),
        3,
    );
    assert_eq!(
        (found[0], found.len()),
        ("api/test_2.py::test_generate[1234]", 3)
    );
    assert!(nearest("zzz", ["runner", "root"], 1).is_empty());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_pattern_agrees_with_a_regular_expression(pattern in r"[ab*\[?]{0,6}", text in r"[ab\[]{0,5}") {
        let expression = format!("^{}$", regex::escape(&pattern).replace(r"\*", ".*"));
        prop_assert_eq!(Pattern::new(pattern).matches(&text), regex::Regex::new(&expression).unwrap().is_match(&text));
    }
}
