use proptest::prelude::*;

use super::{assert_says, refusal, seeded};
use crate::project::config::Config;
use crate::project::lists::waivers::{Action, StageWaivers, Waivers};

fn for_stage(name: &str, text: &str) -> StageWaivers {
    let config = "suites: {py: {}}\nstages: {DGX_H100-PyTorch: {gpu: H100, splits: 2, facts: {compute_capability: 9.0}}}";
    let stage = Config::parse("ci-run.yml", config)
        .unwrap()
        .stage(name)
        .unwrap();
    Waivers::parse("waives.txt", text)
        .unwrap()
        .for_stage(&stage)
}

#[test]
fn a_scope_is_the_first_word_the_whole_name_or_the_architecture() {
    let applies = |scope| {
        for_stage("DGX_H100-PyTorch-2", &format!("full:{scope}/t SKIP"))
            .for_entry("t")
            .is_some()
    };
    assert_eq!(
        ["DGX_H100", "sm90", "DGX_H100-PyTorch", "DGX_H100-PyTorch-2"].map(applies),
        [true; 4]
    );
    assert_eq!(
        ["H100", "dgx_h100", "sm89", "DGX_H100-PyTorch-1"].map(applies),
        [false; 4]
    );
}

#[test]
fn the_last_line_that_applies_wins() {
    let waivers = for_stage(
        "DGX_H100-PyTorch",
        "t SKIP\nfull:sm90/t XFAIL\nfull:A10/t UNSTABLE\nt\nu",
    );
    assert_eq!(waivers.for_entry("t").unwrap().action, Action::Xfail);
    assert_eq!(waivers.for_entry("u"), None);
}

#[test]
fn the_narrowest_name_covers_a_test() {
    let names = [
        "d[1]/a.py::A::B::t[x::y[]",
        "d[1]/a.py::A::B::t",
        "d[1]/a.py::A::B",
        "d[1]/a.py::A",
        "d[1]/a.py",
    ];
    let found = |waived: &[&str]| {
        let text: String = waived.iter().map(|name| format!("{name} SKIP\n")).collect();
        for_stage("DGX_H100-PyTorch", &text)
            .for_first_of(names.iter().copied())
            .map(|waiver| waiver.name.clone())
    };
    for first in 0..names.len() {
        assert_eq!(found(&names[first..]).as_deref(), Some(names[first]));
    }
    assert_eq!(found(&["d[1]", "d", "d[1]/a.py::A::B::t[x"]), None);
}

#[test]
fn a_reason_may_end_on_a_day() {
    let waivers = Waivers::parse(
        "waives.txt",
        "t SKIP (bug 7, Until 2031-02-03)\nu SKIP (until fixed)",
    )
    .unwrap();
    assert_eq!(
        [waivers.all[0].until, waivers.all[1].until],
        [Some(jiff::civil::date(2031, 2, 3)), None]
    );
}

#[test]
fn every_wrong_line_is_reported() {
    let said = refusal(Waivers::parse(
        "w.txt",
        "a SKIP (until 2031-02-30)\nb XFAILS (x)\nc skip\nd -m skip\ne SKIP why\nf[p] SKIP [bug]",
    ));
    for words in [
        ":1: `until 2031-02-30`",
        ":2: `XFAILS` cannot be",
        ":3: `skip` cannot be",
        ":5: `why` follows",
    ] {
        assert_says(&said, words);
    }
    assert_says(&said, ":6: `SKIP` cannot be");
    assert!(!said.contains(":4:"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_file_reads_the_same_however_it_is_saved(
        lines in prop::collection::vec((r"a\.py::t\[[a-z #'(:]{0,6}\]", "[a-z][a-z #'/:]{0,8}[a-z]"), 1..6),
        ending in "\n|\r\n|\r| \t\n\n|  # note\n",
        gap in "[ \t\u{a0}]{1,3}",
    ) {
        let text: String = lines.iter().map(|(name, reason)| format!("{name}{gap}SKIP{gap}({reason}){ending}")).collect();
        let read = Waivers::parse("waives.txt", &text).unwrap().all;
        prop_assert_eq!(read.into_iter().map(|one| (one.name, one.reason.unwrap())).collect::<Vec<_>>(), lines);
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_line(text in r"(\n|\r| |#|\(|\)|\[|\]|%|é|t|SKIP|until 2030-1-[0-9]){0,30}") {
        match Waivers::parse("waives.txt", &text) {
            Ok(read) => prop_assert!(read.all.iter().all(|one| one.location.text.contains(&one.name))),
            Err(errors) => prop_assert!(errors.iter().all(|one| one.location.as_ref().is_some_and(|at| at.line > 0))),
        }
    }
}
