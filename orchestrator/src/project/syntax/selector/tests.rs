use proptest::prelude::*;

use super::*;
use crate::project::test_support::fixed_seed;

fn paths_of(text: &str) -> Vec<String> {
    let paths = Selector::parse(text).unwrap().paths;
    paths.into_iter().map(|path| path.text).collect()
}

#[test]
fn selectors_are_split_like_shell_arguments() {
    let text = concat!(
        r#"./a/ "b c/../d.py::T::t[x//y]" . -k"x or y" -svm 'not z' --timeout=1.5 "#,
        "--ignore=a/x/ --ignore a/y --deselect ./a.py::t --ignore-glob='./a/*_cpu/'",
    );
    let selector = Selector::parse(text).unwrap();
    assert_eq!(paths_of(text), ["a", "d.py::T::t[x//y]", "."]);
    assert_eq!(selector.keyword.unwrap(), "x or y");
    assert_eq!(selector.marker.unwrap(), "not z");
    assert_eq!(selector.ignore, ["a/x", "a/y"]);
    assert_eq!(selector.ignore_globs, ["a/*_cpu"]);
    assert_eq!(selector.deselect, ["a.py::t"]);
    assert_eq!(selector.timeout, Some(Duration::from_millis(1500)));
}

#[test]
fn the_command_and_the_display_flags_change_nothing() {
    let plain = Selector::parse("a.py").unwrap();
    for text in [
        "pytest a.py",
        "python3 -m pytest -svvv -x a.py",
        "/usr/bin/python3.12 -u -m pytest a.py --tb=short --durations 10",
        "-rxs -q --color yes a.py --maxfail=2 -r A",
        "pytest -v -- a.py",
    ] {
        assert_eq!(Selector::parse(text).unwrap(), plain, "{text}");
    }
}

#[test]
fn pytest_is_a_plain_word_where_it_is_no_command() {
    assert_eq!(paths_of("pytest"), ["pytest"]);
    assert_eq!(paths_of("./pytest -k x"), ["pytest"]);
    assert_eq!(paths_of("api pytest"), ["api", "pytest"]);
    assert_eq!(paths_of("api -m pytest"), ["api"]);
}

#[test]
fn only_a_wildcard_outside_quotes_and_parameters_makes_a_glob() {
    for (text, expected) in [
        ("./a/t_*.py", Some("a/t_*.py")),
        ("a/*/", Some("a/*/")),
        ("'a [1]'/t?.py::t[*]", Some("a [[]1]/t?.py")),
        ("'t_*.py'", None),
        (r"t_\*.py", None),
        ("a.py::t[x*]", None),
    ] {
        let selector = Selector::parse(text).unwrap();
        assert_eq!(selector.paths[0].glob.as_deref(), expected, "{text}");
    }
}

#[test]
fn what_an_entry_cannot_obey_is_refused_with_what_to_write() {
    for (text, advice) in [
        ("a --ignor=b", "did you mean `--ignore`"),
        ("a -k -m b", "needs a value"),
        ("a --deselect=", "needs a value"),
        ("a --verbose=2", "takes no value"),
        ("a -k 'b", "not closed"),
        ("a --ignore b*", "--ignore-glob='b*'"),
        ("a --ignore-glob=/b*", "the suite's root"),
        ("a --timeout=0", "above 0"),
        ("a --timeout=5m", "takes seconds"),
        ("a -vn4", "`parts`"),
        ("pytest a --shard-id=$$JOB", "`splits`"),
        ("pytest a --models llama", "`args`"),
        ("pytest a -Werror", "`args`"),
        ("TP=2 pytest a", "`env`"),
        ("torchrun --nproc_per_node=8 -m pytest a", "`wrapper`"),
        ("python -O -m pytest a", "`wrapper`"),
        ("cd .. && pytest a", "`root`"),
        ("pytest a || true", "`runner: command`"),
        ("pytest a --ignore=$SKIP", "write the value out"),
        ("pytest a --ignore \"${SKIP}\"", "write the value out"),
        ("pytest t_{a,b}.py", "write the value out"),
    ] {
        let message = Selector::parse(text).unwrap_err();
        assert!(message.contains(advice), "{text}: {message}");
    }
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn words_are_those_of_another_shell_lexer(line in r#"[aé$ '"\\*]{0,10}"#) {
        let words = words::split(&line).ok();
        let texts = words.map(|words| words.into_iter().map(|word| word.text).collect());
        prop_assert_eq!(texts, shlex::split(&line));
    }
}
