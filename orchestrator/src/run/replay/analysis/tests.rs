//! Journals are written here as scripts of words, and workers are spelt in the same words:
//!
//! - `(` and `)` are the start and the end of a worker, and `.` is the part's finish;
//! - `+file` is an import, and `@name` is the start of a server;
//! - `!id` is a test that was given up, and any other word is a test that ran.

use std::collections::BTreeSet;
use std::convert::Infallible;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::history::{PartHistory, WorkerHistory};
use super::search::{SearchResult, search};
use super::suspects::Suspects;
use crate::plan::format::{Plan, PlannedTest};
use crate::results::journal::Journal;
use crate::results::journal::record::{Attempt, Line, Record};
use crate::runners::ending::Ending;

fn end_of(test: &str, ending: Ending) -> Record {
    Record::End(Box::new(Attempt::new(test, ending, None)))
}

fn records_for(word: &str) -> Vec<Record> {
    match word.split_at(1) {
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
        ("!", test) => vec![end_of(test, Ending::NotRun)],
        _ => vec![
            Record::Start { test: word.into() },
            end_of(word, Ending::Passed),
        ],
    }
}

/// The plan has every test of the script, except for one named `unplanned`.
fn history_of(script: &str) -> PartHistory {
    let mut plan = Plan::default();
    let mut journal = Journal::default();
    for word in script.split(' ') {
        let id = word.trim_start_matches('!');
        if id != "unplanned" {
            plan.tests.insert(id.into(), PlannedTest::default());
        }
        for record in records_for(word) {
            journal.lines.push(Line { at: 0.0, record });
        }
    }
    PartHistory::of(&plan, &journal)
}

fn spell_worker(worker: &WorkerHistory) -> String {
    let mut words = Vec::new();
    words.extend(worker.fresh_servers.iter().map(|name| format!("@{name}")));
    words.extend(worker.imports.iter().map(|file| format!("+{file}")));
    words.extend(worker.started.iter().cloned());
    words.extend(worker.unstarted.iter().map(|id| format!("!{id}")));
    words.join(" ")
}

/// Spells the workers with `|` between them.
fn spell(workers: &[WorkerHistory]) -> String {
    let spelt: Vec<_> = workers.iter().map(spell_worker).collect();
    spelt.join(" | ")
}

fn workers_of(script: &str) -> String {
    spell(&history_of(script).workers)
}

#[test]
fn each_worker_has_its_own_imports_and_tests() {
    let workers = workers_of("( +a +b a::1 ) ( +b b::1 ) .");
    assert_eq!(workers, "+a +b a::1 | +b b::1");
}

#[test]
fn a_retry_or_a_repeat_counts_once() {
    assert_eq!(workers_of("( a::1 a::1 a::2 ) ( +a a::1 ) ."), "a::1 a::2");
}

#[test]
fn tests_that_were_given_up_come_last_in_their_worker() {
    assert_eq!(workers_of("( +a !b::1 a::1 ) ."), "+a a::1 !b::1");
}

#[test]
fn tests_that_were_refused_a_lease_get_a_worker_of_their_own() {
    let workers = workers_of("!a::1 @s ( b::1 ) !c::1 .");
    assert_eq!(workers, "!a::1 | @s b::1 | !c::1");
}

#[test]
fn a_server_restart_for_a_retry_carries_over_to_the_next_worker() {
    let workers = workers_of("@s ( a::1 ) @s ( a::1 ) ( a::2 ) .");
    assert_eq!(workers, "@s a::1 | @s a::2");
}

#[test]
fn a_server_restart_within_a_worker_is_ignored() {
    let workers = workers_of("@s ( a::1 @s a::2 ) ( a::3 ) .");
    assert_eq!(workers, "@s a::1 a::2 | a::3");
}

#[test]
fn a_journal_that_breaks_off_keeps_its_last_worker() {
    assert_eq!(workers_of("( a::1"), "a::1");
    assert!(history_of("( a::1").was_cut_short);
}

#[test]
fn only_a_planned_test_makes_the_part_red() {
    let history = history_of("( !unplanned a::1 ) .");
    assert_eq!(history.unplanned, ["unplanned"]);
    assert!(!history.was_red);
    assert!(!history.was_cut_short);

    assert!(history_of("( !a::1").was_red);
}

#[test]
fn a_trial_keeps_order_workers_and_restarts() {
    let history = history_of(
        "@s ( +a.py a.py::1 a.py::2 ) @t ( b.py::1 ) ( +c.py +d.py c.py::1 c.py::2 e.py::1 ) .",
    );
    let empty_plan = Plan::default();
    let suspects = Suspects::new(&empty_plan, &history.workers, "c.py::2").unwrap();
    assert_eq!(suspects.count_in_same_process(), 2);
    assert_eq!(suspects.count(), 6);

    let trial = |numbers: &[usize]| spell(&suspects.workers_for_trial(numbers));
    assert_eq!(trial(&[]), "@s @t +c.py c.py::2");
    assert_eq!(trial(&[0]), "@s @t +c.py +d.py c.py::2");
    assert_eq!(
        trial(&[1, 2]),
        "@s @t +b.py b.py::1 | +c.py c.py::1 c.py::2"
    );
    assert_eq!(trial(&[3]), "@s @t +c.py c.py::2");
    assert_eq!(
        trial(&[4, 5]),
        "@s +a.py a.py::1 a.py::2 | @t +c.py c.py::2"
    );

    assert!(Suspects::new(&empty_plan, &history.workers, "z.py::1").is_none());
}

/// Returns the result, and the number of trials that it took.
fn run_search(
    count: usize,
    likely_count: usize,
    mut fails_after: impl FnMut(&[usize]) -> bool,
) -> (SearchResult, u32) {
    let mut trials = 0;
    let Ok(result) = search(count, likely_count, |suspects| {
        trials += 1;
        Ok::<_, Infallible>(fails_after(suspects))
    });
    (result, trials)
}

#[test]
fn a_test_that_always_or_never_fails_takes_few_trials() {
    assert_eq!(run_search(9, 3, |_| true), (SearchResult::FailsAlone, 1));
    assert_eq!(run_search(9, 3, |_| false), (SearchResult::NeverFails, 3));
    assert_eq!(run_search(0, 0, |_| false), (SearchResult::NeverFails, 1));
}

#[test]
fn an_only_suspect_is_confirmed() {
    let (result, trials) = run_search(1, 0, |suspects| suspects == [0]);
    assert_eq!(result, SearchResult::Culprits(vec![0]));
    assert_eq!(trials, 4);
}

#[test]
fn the_likelier_of_two_culprits_is_found() {
    let fails_after = |suspects: &[usize]| suspects.contains(&2) || suspects.contains(&7);
    let (result, _) = run_search(9, 3, fails_after);
    assert_eq!(result, SearchResult::Culprits(vec![2]));
}

#[test]
fn a_suspect_whose_harm_is_undone_is_not_blamed() {
    // Suspect 4 undoes what 6 did before it, but 1 does it again.
    let fails_after = |suspects: &[usize]| {
        suspects.contains(&1) || (suspects.contains(&6) && !suspects.contains(&4))
    };
    let (result, _) = run_search(9, 9, fails_after);
    assert_eq!(result, SearchResult::Culprits(vec![1]));
}

#[test]
fn a_failure_that_happens_only_once_blames_nobody() {
    let mut trials = 0;
    let (result, _) = run_search(8, 8, |_| {
        trials += 1;
        trials == 2
    });
    assert_eq!(result, SearchResult::Inconsistent);
}

#[test]
fn state_that_outlives_a_trial_blames_nobody() {
    let mut is_polluted = false;
    let (result, _) = run_search(8, 8, |suspects| {
        is_polluted |= suspects.contains(&5);
        is_polluted
    });
    assert_eq!(result, SearchResult::Inconsistent);
}

/// A failure that takes all of its culprits together.
#[derive(Debug)]
struct JointFailure {
    count: usize,
    likely_count: usize,
    culprits: BTreeSet<usize>,
}

prop_compose! {
    fn joint_failure()(count in 4..2000usize)(
        count in Just(count),
        likely_count in 0..=count,
        culprits in btree_set(0..count, 1..=4),
    ) -> JointFailure {
        JointFailure { count, likely_count, culprits }
    }
}

fn contains_all(suspects: &[usize], culprits: &BTreeSet<usize>) -> bool {
    culprits.iter().all(|culprit| suspects.contains(culprit))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn culprits_that_are_needed_together_cost_a_binary_search_each(failure in joint_failure()) {
        let JointFailure { count, likely_count, culprits } = failure;
        let fails_after = |suspects: &[usize]| contains_all(suspects, &culprits);

        let (result, trials) = run_search(count, likely_count, fails_after);

        let trials_per_culprit = count.next_power_of_two().ilog2() + 1;
        prop_assert!(trials <= 4 + culprits.len() as u32 * trials_per_culprit);
        prop_assert_eq!(result, SearchResult::Culprits(culprits.into_iter().collect()));
    }

    #[test]
    fn of_several_causes_one_is_found_with_no_needless_culprit(
        likely_count in 0..=40usize,
        causes in vec(btree_set(0..40usize, 1..4), 1..4),
    ) {
        let fails_after =
            |suspects: &[usize]| causes.iter().any(|cause| contains_all(suspects, cause));

        let (result, _) = run_search(40, likely_count, fails_after);

        let SearchResult::Culprits(culprits) = result else {
            panic!("no culprits");
        };
        prop_assert!(fails_after(&culprits));
        for index in 0..culprits.len() {
            let mut fewer = culprits.clone();
            fewer.remove(index);
            prop_assert!(!fails_after(&fewer));
        }
    }
}
