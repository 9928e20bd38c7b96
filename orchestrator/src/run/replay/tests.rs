use std::convert::Infallible;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::history::{History, Worker};
use super::search::{Finding, search};
use super::suspects::Suspects;
use crate::plan::format::{Plan, Planned};
use crate::results::journal::Journal;
use crate::results::journal::record::{Attempt, Line, Record};
use crate::runners::ending::Ending;

/// `(` and `)` bound a worker, `+file` is an import, `@name` a server's start, `!id` a test given up, and `.` the
/// finish. Any other word is a test that ran. The plan has every test but those named `stray`.
fn history(script: &str) -> History {
    let records = script.split(' ').flat_map(|word| match word.split_at(1) {
        ("(", _) => vec![Record::WorkerStarting { suite: "py".into() }],
        (")", _) => vec![Record::WorkerGone],
        (".", _) => vec![Record::Finish { stopped: None }],
        ("+", file) => vec![Record::Imported {
            files: [(file.into(), 0.0)].into(),
        }],
        ("@", server) => vec![Record::ServerStarting {
            server: server.into(),
            log: String::new(),
        }],
        ("!", id) => vec![Record::End(Box::new(Attempt::new(
            id,
            Ending::NotRun,
            None,
        )))],
        _ => vec![
            Record::Start { test: word.into() },
            Record::End(Box::new(Attempt::new(word, Ending::Passed, None))),
        ],
    });
    let ids = script
        .split(' ')
        .map(|word| word.trim_start_matches('!'))
        .filter(|id| *id != "stray");
    let plan = Plan {
        tests: ids.map(|id| (id.into(), Planned::default())).collect(),
        ..Plan::default()
    };
    History::of(
        &plan,
        &Journal {
            lines: records.map(|record| Line { at: 0.0, record }).collect(),
            ..Journal::default()
        },
    )
}

fn spelled(workers: &[Worker]) -> String {
    let spell = |worker: &Worker| {
        let servers = worker.fresh_servers.iter().map(|name| format!("@{name}"));
        let imports = worker.imports.iter().map(|file| format!("+{file}"));
        let unstarted = worker.unstarted.iter().map(|id| format!("!{id}"));
        servers
            .chain(imports)
            .chain(worker.started.iter().cloned())
            .chain(unstarted)
            .collect::<Vec<_>>()
            .join(" ")
    };
    workers.iter().map(spell).collect::<Vec<_>>().join(" | ")
}

#[test]
fn a_journal_gives_the_workers_that_ran() {
    for (what, script, expected) in [
        (
            "two workers",
            "( +a +b a::1 ) ( +b b::1 ) .",
            "+a +b a::1 | +b b::1",
        ),
        (
            "a retry or a repeat counts once",
            "( a::1 a::1 a::2 ) ( +a a::1 ) .",
            "a::1 a::2",
        ),
        (
            "what was given up comes last",
            "( +a !b::1 a::1 ) .",
            "+a a::1 !b::1",
        ),
        (
            "a refused lease",
            "!a::1 @s ( b::1 ) !c::1 .",
            "!a::1 | @s b::1 | !c::1",
        ),
        (
            "a restart for a retry",
            "@s ( a::1 ) @s ( a::1 ) ( a::2 ) .",
            "@s a::1 | @s a::2",
        ),
        (
            "a restart within a worker",
            "@s ( a::1 @s a::2 ) ( a::3 ) .",
            "@s a::1 a::2 | a::3",
        ),
        ("a journal that breaks off", "( a::1", "a::1"),
    ] {
        assert_eq!(spelled(&history(script).workers), expected, "{what}");
    }
}

#[test]
fn what_cannot_be_repeated_is_kept_apart() {
    let read = history("( !stray a::1 ) .");
    assert_eq!(
        (&read.strays[..], read.was_red, read.cut_short),
        (&["stray".to_owned()][..], false, false)
    );
    assert!(history("( !a::1").was_red && history("( a::1").cut_short);
}

#[test]
fn a_trial_keeps_order_workers_and_restarts() {
    let read = history(
        "@s ( +a.py a.py::1 a.py::2 ) @t ( b.py::1 ) ( +c.py +d.py c.py::1 c.py::2 e.py::1 ) .",
    );
    let no_plan = Plan::default();
    let suspects = Suspects::new(&no_plan, &read.workers, "c.py::2").unwrap();
    assert_eq!((suspects.near(), suspects.count()), (2, 6));
    for (chosen, expected) in [
        (&[][..], "@s @t +c.py c.py::2"),
        (&[0], "@s @t +c.py +d.py c.py::2"),
        (&[1, 2], "@s @t +b.py b.py::1 | +c.py c.py::1 c.py::2"),
        (&[3], "@s @t +c.py c.py::2"),
        (&[4, 5], "@s +a.py a.py::1 a.py::2 | @t +c.py c.py::2"),
    ] {
        assert_eq!(spelled(&suspects.trial(chosen)), expected, "{chosen:?}");
    }
    assert!(Suspects::new(&no_plan, &read.workers, "z.py::1").is_none());
}

/// The finding, and the number of trials.
fn searched(count: usize, near: usize, mut fails: impl FnMut(&[usize]) -> bool) -> (Finding, u32) {
    let mut trials = 0;
    let Ok(finding) = search(count, near, |chosen| {
        trials += 1;
        Ok::<_, Infallible>(fails(chosen))
    });
    (finding, trials)
}

#[test]
fn each_kind_of_failure_has_its_finding() {
    let culprits = |numbers: &[usize]| Finding::Culprits(numbers.to_vec());
    assert_eq!(searched(9, 3, |_| true), (Finding::FailsAlone, 1));
    assert_eq!(searched(9, 3, |_| false), (Finding::NeverFails, 3));
    assert_eq!(searched(0, 0, |_| false), (Finding::NeverFails, 1));
    assert_eq!(searched(1, 0, |chosen| chosen == [0]), (culprits(&[0]), 4));
    assert_eq!(
        searched(9, 3, |chosen| chosen.contains(&2) || chosen.contains(&7)).0,
        culprits(&[2])
    );
    // Suspect 4 undoes what 6 did before it, but 1 does it again.
    let undone =
        |chosen: &[usize]| chosen.contains(&1) || chosen.contains(&6) && !chosen.contains(&4);
    assert_eq!(searched(9, 9, undone).0, culprits(&[1]));
}

#[test]
fn a_failure_that_comes_and_goes_blames_nobody() {
    let (mut trials, mut left_behind) = (0, false);
    let only_once = |_: &[usize]| {
        trials += 1;
        trials == 2
    };
    assert_eq!(searched(8, 8, only_once).0, Finding::Unsteady);
    let for_good = |chosen: &[usize]| {
        left_behind |= chosen.contains(&5);
        left_behind
    };
    assert_eq!(searched(8, 8, for_good).0, Finding::Unsteady);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn culprits_that_are_needed_together_cost_a_binary_search_each(
        (count, near, culprits) in (4..2000usize)
            .prop_flat_map(|count| (Just(count), 0..=count, prop::collection::btree_set(0..count, 1..=4)))
    ) {
        let (finding, trials) = searched(count, near, |chosen| culprits.iter().all(|one| chosen.contains(one)));
        prop_assert!(trials <= 4 + culprits.len() as u32 * (count.next_power_of_two().ilog2() + 1));
        prop_assert_eq!(finding, Finding::Culprits(culprits.into_iter().collect()));
    }

    #[test]
    fn of_several_causes_one_is_found_with_nothing_to_spare(
        near in 0..=40usize,
        causes in prop::collection::vec(prop::collection::btree_set(0..40usize, 1..4), 1..4),
    ) {
        let fails = |chosen: &[usize]| causes.iter().any(|cause| cause.iter().all(|one| chosen.contains(one)));
        let (Finding::Culprits(found), _) = searched(40, near, fails) else { panic!("no culprits") };
        prop_assert!(fails(&found));
        for spared in 0..found.len() {
            prop_assert!(!fails(&[&found[..spared], &found[spared + 1..]].concat()));
        }
    }
}
