//! Tests of reading `register_*_ci(...)` calls from Python source.

use proptest::prelude::*;

use crate::project::python::registration::read;
use crate::project::test_support::{assert_contains, error_text, fixed_seed};

#[test]
fn only_top_level_calls_by_bare_name_count() {
    for (text, expected_lines) in [
        (
            "register_cuda_ci(1, 'a'); (register_amd_ci(2, 'b'))\n\
             x = 1\n\
             register_cuda_ci(1, 'a')",
            &[1, 1, 3][..],
        ),
        ("register_cuda_ci(\nest_time=1,\nsuite='a')\n", &[1]),
        (
            "'''\nregister_cuda_ci(1, 'a')\nmore\n'''\n# register_cuda_ci(1, 'a')\n",
            &[],
        ),
        (
            "if x:\n    register_cuda_ci(1, 'a')\n\
             ci.register_cuda_ci(1, 'a')\n\
             y = register_cuda_ci(1, 'a')\n",
            &[],
        ),
    ] {
        let calls = read("a.py", text).unwrap();
        let lines: Vec<_> = calls.iter().map(|call| call.location.line).collect();
        assert_eq!(lines, expected_lines, "{text}");
    }
}

#[test]
fn a_wrong_call_is_named_with_its_line() {
    for (arguments, cause) in [
        ("60 * 5, 'a'", "`est_time` is not a literal"),
        ("-1, 'a'", "`est_time` is not a literal"),
        ("1e999, 'a'", "`est_time` must be a number"),
        ("suite='a'", "no `est_time`"),
        ("1, f'{a}'", "`suite` is not a literal"),
        ("1, 'a', disabled=REASON", "`disabled` is not a literal"),
        ("1, 'a', disabled=True", "`disabled` must be a string"),
        ("1, 'a', nightly='yes'", "`nightly` must be True or False"),
        ("1, 'a', False, None, 'b'", "more than 4"),
        ("1, 'a', suite='b'", "given twice"),
        ("1, 'a', nighty=True", "no argument `nighty`"),
        ("1, stage='a'", "one suite"),
        ("1, 'a', stage='a', runner_config='b'", "one suite"),
        ("1, **more", "unpacked"),
    ] {
        let text = format!("import x\nregister_cuda_ci({arguments})\n");
        let errors = error_text(read("a.py", &text));
        assert_contains(&errors, "a.py:2");
        assert_contains(&errors, cause);
    }
}

/// Writes the first `positional_count` arguments by position. The others follow by keyword, in an
/// order that `rotation` changes.
fn write_arguments(
    mut arguments: Vec<(&str, String)>,
    positional_count: usize,
    rotation: usize,
) -> Vec<String> {
    let mut by_keyword = arguments.split_off(positional_count);
    let rotation = rotation % by_keyword.len().max(1);
    by_keyword.rotate_left(rotation);
    let mut written: Vec<_> = arguments.into_iter().map(|(_, value)| value).collect();
    for (keyword, value) in by_keyword {
        written.push(format!("{keyword}={value}"));
    }
    written
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn every_spelling_gives_the_same_registration(
        hw in "[a-z]{3,5}",
        stage in "[a-z-]{1,9}",
        runner in "[a-z0-9-]{1,9}",
        seconds in 0..20_000u64,
        nightly in any::<bool>(),
        disabled in prop::option::of("[ -~é]{0,20}"),
        positional_count in 0..5usize,
        rotation in 0..5usize,
        names_stage_and_runner in any::<bool>(),
        separator in prop::sample::select(
            vec![",", " , ", ",\n    ", ",\r\n", ",  # register_cpu_ci(\n"],
        ),
    ) {
        let suite = format!("{stage}-test-{runner}");
        let nightly_literal = if nightly { "True" } else { "False" };
        let disabled_literal = match &disabled {
            Some(reason) => format!("('' {reason:?})"),
            None => "None".into(),
        };
        let mut arguments = vec![
            ("est_time", seconds.to_string()),
            ("suite", format!("'{suite}'")),
            ("nightly", nightly_literal.into()),
            ("disabled", disabled_literal),
        ];
        let mut positional_count = positional_count;
        if names_stage_and_runner {
            arguments[1] = ("stage", format!("r'{stage}'"));
            arguments.push(("runner_config", format!("'''{runner}'''")));
            // `stage` can be given only by keyword, so the same goes for the arguments after it.
            positional_count = positional_count.min(1);
        }
        let arguments = write_arguments(arguments, positional_count, rotation).join(separator);
        let text = format!("import x\nregister_{hw}_ci({arguments}{separator})\nclass T: pass\n");

        let mut calls = read("a.py", &text).unwrap();

        prop_assert_eq!(calls.len(), 1);
        let call = calls.remove(0);
        prop_assert_eq!(call.hw, hw);
        prop_assert_eq!(call.context, suite);
        prop_assert_eq!(call.est_time.as_secs(), seconds);
        prop_assert_eq!(call.nightly, nightly);
        prop_assert_eq!(call.disabled, disabled);
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_line(
        text in r#"register_a_ci\((register_b_ci|suite=|[(),'"\\\n #1exé*.]){0,30}"#,
    ) {
        let errors = read("a.py", &text).err().unwrap_or_default();
        for error in errors {
            prop_assert!(error.location.is_some_and(|location| location.line > 0));
        }
    }
}
