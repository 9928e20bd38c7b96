//! Tests of reading the waivers file, and of which waivers apply to a stage.

use proptest::prelude::*;

use super::{StageWaivers, Waivers};
use crate::project::config::Config;
use crate::project::lists::entry::Action;
use crate::project::test_support::{assert_contains, error_text, fixed_seed};

const PROJECT_FILE: &str = "
suites: {py: {}}
stages:
  DGX_H100-PyTorch: {gpu: H100, splits: 2, facts: {compute_capability: 9.0}}
";

fn waivers_for_stage(stage_name: &str, text: &str) -> StageWaivers {
    let config = Config::parse("ci-run.yml", PROJECT_FILE).unwrap();
    let stage = config.stage(stage_name).unwrap();
    let waivers = Waivers::parse("waives.txt", text).unwrap();
    waivers.for_stage(&stage)
}

fn applies_to_second_split(scope: &str) -> bool {
    let waivers = waivers_for_stage("DGX_H100-PyTorch-2", &format!("full:{scope}/t SKIP"));
    waivers.for_entry("t").is_some()
}

#[test]
fn a_scope_is_the_first_word_the_whole_name_or_the_architecture() {
    for scope in ["DGX_H100", "sm90", "DGX_H100-PyTorch", "DGX_H100-PyTorch-2"] {
        assert!(applies_to_second_split(scope), "{scope}");
    }
    for scope in ["H100", "dgx_h100", "sm89", "DGX_H100-PyTorch-1"] {
        assert!(!applies_to_second_split(scope), "{scope}");
    }
}

#[test]
fn the_last_line_that_applies_wins() {
    let text = "t SKIP\nfull:sm90/t XFAIL\nfull:A10/t UNSTABLE\nt\nu";
    let waivers = waivers_for_stage("DGX_H100-PyTorch", text);
    assert_eq!(waivers.for_entry("t").unwrap().action, Action::Xfail);
    assert_eq!(waivers.for_entry("u"), None);
}

/// The names that cover one test, the narrowest first.
const COVERING_NAMES: [&str; 5] = [
    "d[1]/a.py::A::B::t[x::y[]",
    "d[1]/a.py::A::B::t",
    "d[1]/a.py::A::B",
    "d[1]/a.py::A",
    "d[1]/a.py",
];

/// Waives each of the names, and returns the one whose waiver applies to that test.
fn winning_name(waived: &[&str]) -> Option<String> {
    let text: String = waived.iter().map(|name| format!("{name} SKIP\n")).collect();
    let waivers = waivers_for_stage("DGX_H100-PyTorch", &text);
    let waiver = waivers.for_first_of(COVERING_NAMES)?;
    Some(waiver.name.clone())
}

#[test]
fn the_narrowest_name_covers_a_test() {
    for (index, narrowest) in COVERING_NAMES.into_iter().enumerate() {
        let winner = winning_name(&COVERING_NAMES[index..]);
        assert_eq!(winner.as_deref(), Some(narrowest));
    }
    assert_eq!(winning_name(&["d[1]", "d", "d[1]/a.py::A::B::t[x"]), None);
}

#[test]
fn a_reason_may_give_an_expiry_date() {
    let text = "t SKIP (bug 7, Until 2031-02-03)\nu SKIP (until fixed)";
    let waivers = Waivers::parse("waives.txt", text).unwrap();
    assert_eq!(waivers.all[0].until, Some(jiff::civil::date(2031, 2, 3)));
    assert_eq!(waivers.all[1].until, None);
}

#[test]
fn every_wrong_line_is_reported() {
    let lines = [
        "a SKIP (until 2031-02-30)",
        "b XFAILS (x)",
        "c skip",
        "d -m skip",
        "e SKIP why",
        "f[p] SKIP [bug]",
    ];
    let errors = error_text(Waivers::parse("w.txt", &lines.join("\n")));
    assert_contains(&errors, ":1: `until 2031-02-30`");
    assert_contains(&errors, ":2: `XFAILS` cannot be");
    assert_contains(&errors, ":3: `skip` cannot be");
    assert!(!errors.contains(":4:"));
    assert_contains(&errors, ":5: `why` follows");
    assert_contains(&errors, ":6: `SKIP` cannot be");
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn line_endings_and_spacing_make_no_difference(
        names_and_reasons in prop::collection::vec(
            (r"a\.py::t\[[a-z #'(:]{0,6}\]", "[a-z][a-z #'/:]{0,8}[a-z]"),
            1..6,
        ),
        ending in "\n|\r\n|\r| \t\n\n|  # note\n",
        gap in "[ \t\u{a0}]{1,3}",
    ) {
        let text: String = names_and_reasons
            .iter()
            .map(|(name, reason)| format!("{name}{gap}SKIP{gap}({reason}){ending}"))
            .collect();
        let waivers = Waivers::parse("waives.txt", &text).unwrap().all;
        let parsed: Vec<_> = waivers
            .into_iter()
            .map(|waiver| (waiver.name, waiver.reason.unwrap()))
            .collect();
        prop_assert_eq!(parsed, names_and_reasons);
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_line(
        text in r"(\n|\r| |#|\(|\)|\[|\]|%|é|t|SKIP|until 2030-1-[0-9]){0,30}",
    ) {
        match Waivers::parse("waives.txt", &text) {
            Ok(waivers) => {
                for waiver in waivers.all {
                    prop_assert!(waiver.location.text.contains(&waiver.name));
                }
            }
            Err(errors) => {
                for error in errors {
                    prop_assert!(error.location.is_some_and(|location| location.line > 0));
                }
            }
        }
    }
}
