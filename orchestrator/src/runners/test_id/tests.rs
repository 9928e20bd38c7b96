//! Tests of how each runner's ids are divided into parts.

use super::*;

#[test]
fn a_test_has_names_from_narrow_to_wide() {
    let cases: [&[&str]; 9] = [
        &[
            "d/a.py::K::L::t[x::y]",
            "d/a.py::K::L::t",
            "d/a.py::K::L",
            "d/a.py::K",
            "d/a.py",
        ],
        &["a.py::t[x][#2]", "a.py::t[x]", "a.py::t", "a.py"],
        &["a.py::t[#12]", "a.py::t", "a.py"],
        &["a.py::t[x][y]", "a.py::t", "a.py"],
        &[
            "a.py::K[1]::t[é]",
            "a.py::K[1]::t",
            "a.py::K[1]",
            "a.py::K",
            "a.py",
        ],
        &["my dir/[id]/a.py"],
        &[
            "engine cache::tests::evicts",
            "engine cache::tests",
            "engine cache",
            "engine",
        ],
        &["engine::perf speed", "engine::perf"],
        &["engine::own a name with spaces", "engine::own"],
    ];
    for names in cases {
        assert_eq!(
            TestId::guess(names[0]).covering_names().collect::<Vec<_>>(),
            names
        );
    }
}

#[test]
fn a_name_covers_only_what_it_holds() {
    for (name, id, expected) in [
        (".", "engine unit", true),
        ("d", "d/a.py::t", true),
        ("my dir", "my dir/sub", true),
        ("d", "dd/a.py::t", false),
        ("a.py::t", "a.py::t2", false),
        ("a.py::t[x", "a.py::t[x/y]", false),
        ("a.py::t[#2]", "a.py::t", false),
        ("engine", "engine unit", true),
        ("engine", "engine::perf speed", false),
        ("engine::bin", "engine::bin/serve reads", false),
    ] {
        assert_eq!(name_covers(name, id), expected, "{name} and {id}");
        assert_eq!(
            TestId::guess(id).is_covered_by(name),
            expected,
            "{name} and {id}"
        );
    }
}

#[test]
fn only_a_copy_number_is_taken_off() {
    assert_eq!(without_copy_number("a.py::t[x][#2]"), "a.py::t[x]");
    for id in [
        "a.py::t[#1]",
        "a.py::t[#]",
        "a.py::t[#fff]",
        "a.py::t[2]",
        "a.py::t[#2]x",
    ] {
        assert_eq!(without_copy_number(id), id);
    }
}

#[test]
fn ids_are_taken_apart() {
    for (id, file, class) in [
        ("a.py::test", "a.py", None),
        ("d/a.py::K::test[1]", "d/a.py", Some("d/a.py::K")),
        ("a.py::Outer::Inner::test", "a.py", Some("a.py::Outer")),
        ("a.py::test[x::y] z::]]", "a.py", None),
        ("a.py::K::test[x::[y]", "a.py", Some("a.py::K")),
        (
            "my dir/[id]/a b.py::K::test[c d]",
            "my dir/[id]/a b.py",
            Some("my dir/[id]/a b.py::K"),
        ),
        ("Makefile::check[a b]", "Makefile", None),
        ("script.py", "script.py", None),
        ("engine top_level", "engine", None),
        ("engine cache::tests::evicts", "engine", None),
        (
            "engine::bin/serve http::reads::a.txt",
            "engine::bin/serve",
            None,
        ),
        ("", "", None),
    ] {
        let id = TestId::guess(id);
        assert_eq!((id.file(), id.class()), (file, class), "{id}");
    }
}

fn suite(runner: RunnerKind, prefix: &str) -> Suite {
    Suite {
        runner,
        prefix: prefix.to_owned(),
        ..Suite::default()
    }
}

/// Ids whose look misleads, each with its file and its JUnit class and name.
fn misleading_ids() -> [(TestId, [&'static str; 3]); 5] {
    use RunnerKind::{Bench, Nextest, Pytest, Script};
    [
        (
            TestId::new(&suite(Pytest, ""), "my dir/Makefile::check"),
            ["my dir/Makefile", "my dir.Makefile", "check"],
        ),
        (
            TestId::new(&suite(Pytest, "gpu::"), "a.py::K::t"),
            ["gpu::a.py", "gpu::a.K", "t"],
        ),
        (
            TestId::new(&suite(Nextest, "v1.2/"), "engine cache::evicts"),
            ["v1.2/engine", "v1.2/engine", "cache::evicts"],
        ),
        (
            TestId::new(&suite(Script, ""), "my dir/smoke"),
            ["my dir/smoke", "my dir.smoke", "my dir/smoke"],
        ),
        (
            TestId::new(&suite(Bench, ""), "my dir/load::fast"),
            ["my dir/load", "my dir.load", "fast"],
        ),
    ]
}

#[test]
fn the_runner_decides_the_parts_and_not_the_look_of_the_id() {
    for (id, expected) in misleading_ids() {
        let junit = id.junit_names();
        assert_eq!([id.file(), &junit.class, &junit.name], expected);
    }
}

#[test]
fn a_naming_is_stored_only_where_the_text_misleads() {
    for (id, [file, ..]) in misleading_ids() {
        let naming = id.naming_to_store();
        assert!(naming.is_some(), "{id}");
        assert_eq!(TestId::restore(&id, naming).file(), file);
    }
    for (runner, prefix, name) in [
        (RunnerKind::Pytest, "api/", "a.py::K::t[x y]"),
        (RunnerKind::Nextest, "", "engine::perf speed"),
        (RunnerKind::Script, "", "d/test_a.py"),
        (RunnerKind::Bench, "", "load.yaml::small-fast"),
    ] {
        assert_eq!(
            TestId::new(&suite(runner, prefix), name).naming_to_store(),
            None,
            "{name}"
        );
    }
}

#[test]
fn junit_names_are_those_of_the_runner() {
    for (id, class, name) in [
        ("d/a.py::K::L::t[x::y z]", "d.a.K.L", "t[x::y z]"),
        ("app/[id]/a.py::K::t[1]", "app.[id].a.K", "t[1]"),
        ("my dir/a.py::t", "my dir.a", "t"),
        ("a:::b", "a:", "b"),
        ("d/script.py", "d.script", "d/script.py"),
        (
            "engine::bin/engine cache::tests::evicts",
            "engine::bin/engine",
            "cache::tests::evicts",
        ),
    ] {
        let expected = JunitNames {
            class: class.to_owned(),
            name: name.to_owned(),
        };
        assert_eq!(TestId::guess(id).junit_names(), expected);
    }
}
