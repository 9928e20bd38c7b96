use proptest::prelude::*;

use super::{refusal, seeded};
use crate::project::python::registration::read;

#[test]
fn only_top_level_calls_by_bare_name_count() {
    for (text, lines) in [
        (
            "register_cuda_ci(1, 'a'); (register_amd_ci(2, 'b'))\nx = 1\nregister_cuda_ci(1, 'a')",
            &[1, 1, 3][..],
        ),
        ("register_cuda_ci(\nest_time=1,\nsuite='a')\n", &[1]),
        (
            "'''\nregister_cuda_ci(1, 'a')\nmore\n'''\n# register_cuda_ci(1, 'a')\n",
            &[],
        ),
        (
            "if x:\n    register_cuda_ci(1, 'a')\nci.register_cuda_ci(1, 'a')\ny = register_cuda_ci(1, 'a')\n",
            &[],
        ),
    ] {
        let found = read("a.py", text).unwrap();
        assert_eq!(
            Vec::from_iter(found.iter().map(|one| one.location.line)),
            lines,
            "{text}"
        );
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
        let said = refusal(read(
            "a.py",
            &format!("import x\nregister_cuda_ci({arguments})\n"),
        ));
        assert!(said.contains("a.py:2") && said.contains(cause), "{said}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_spelling_gives_the_same_registration(
        (hw, stage, runner) in ("[a-z]{3,5}", "[a-z-]{1,9}", "[a-z0-9-]{1,9}"),
        (seconds, nightly, disabled) in (0..20_000u64, any::<bool>(), prop::option::of("[ -~é]{0,20}")),
        (positional, turn, pair) in (0..5usize, 0..5usize, any::<bool>()),
        gap in prop::sample::select(vec![",", " , ", ",\n    ", ",\r\n", ",  # register_cpu_ci(\n"]),
    ) {
        let reason = disabled.as_ref().map_or("None".into(), |reason| format!("('' {reason:?})"));
        let flag = if nightly { "True" } else { "False" };
        let mut named = vec![("est_time", seconds.to_string()), ("suite", format!("'{stage}-test-{runner}'"))];
        named.extend([("nightly", flag.into()), ("disabled", reason)]);
        if pair {
            named[1] = ("stage", format!("r'{stage}'"));
            named.push(("runner_config", format!("'''{runner}'''")));
        }
        let mut words: Vec<_> = named.drain(..positional.min(if pair { 1 } else { 4 })).map(|(_, value)| value).collect();
        let turn = turn % named.len().max(1);
        named.rotate_left(turn);
        words.extend(named.iter().map(|(name, value)| format!("{name}={value}")));
        let text = format!("import x\nregister_{hw}_ci({}{gap})\nclass T: pass\n", words.join(gap));
        let found = read("a.py", &text).unwrap();
        let found = Vec::from_iter(found.into_iter().map(|one| (one.hw, one.context, one.est_time.as_secs(), one.nightly, one.disabled)));
        prop_assert_eq!(found, [(hw, format!("{stage}-test-{runner}"), seconds, nightly, disabled)]);
    }

    #[test]
    fn any_text_is_read_or_refused_at_a_line(text in r#"register_a_ci\((register_b_ci|suite=|[(),'"\\\n #1exé*.]){0,30}"#) {
        let errors = read("a.py", &text).err().unwrap_or_default();
        prop_assert!(errors.iter().all(|error| error.location.as_ref().is_some_and(|place| place.line > 0)));
    }
}
