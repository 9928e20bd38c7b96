use std::time::Duration;

use super::collections::{Collections, RankCollection, Uncollected};
use super::numbering::{Hello, place};
use super::results::TestResults;
use crate::project::config::RunnerKind;
use crate::runners::ending::Ending::{
    self, Crashed, Failed, NotRun, Passed, Skipped, Xfailed, Xpassed,
};
use crate::runners::protocol::RankNode;
use crate::runners::protocol::{Collected, Done, Select};
use crate::runners::registry::runner_of_kind;

fn agent(node: &str, numbers: &[(&str, usize)]) -> Hello {
    Hello {
        node: Some(node.to_owned()),
        numbers: numbers
            .iter()
            .map(|&(name, number)| (name.to_owned(), number))
            .collect(),
    }
}

#[test]
fn the_launcher_that_numbers_all_agents_decides() {
    // RANK is left from an outer launcher.
    let agents = [
        agent("b", &[("RANK", 0), ("SLURM_PROCID", 2)]),
        agent("a", &[("RANK", 0), ("SLURM_PROCID", 0)]),
        agent("b", &[("RANK", 0), ("SLURM_PROCID", 1)]),
    ];
    let nodes = ["a", "b"].map(|name| RankNode {
        name: name.to_owned(),
        spare_ports: format!("ports of {name}"),
    });
    let places = place(&agents, &nodes, true);

    let ranks: Vec<_> = places.iter().map(|place| place.rank).collect();
    assert_eq!(ranks, [2, 0, 1]);
    let env: Vec<_> = places[0]
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    let expected = [
        "CI_RUN_NODE=1",
        "CI_RUN_PORTS=ports of b",
        "RANK=2",
        "WORLD_SIZE=3",
        "LOCAL_RANK=1",
        "LOCAL_WORLD_SIZE=2",
    ];
    assert_eq!(env, expected);
}

#[test]
fn the_variables_of_torchrun_and_of_an_undeclared_rank_are_left_alone() {
    let under_torchrun = [agent("a", &[("RANK", 1)]), agent("a", &[("RANK", 0)])];
    let alone = [agent("a", &[("SLURM_PROCID", 0)])];
    for places in [place(&under_torchrun, &[], true), place(&alone, &[], false)] {
        assert!(places.iter().all(|place| place.env.is_empty()));
    }
}

fn results_of(endings: &[Ending]) -> TestResults {
    let mut results = TestResults::new(endings.len());
    for (rank, &ending) in endings.iter().enumerate() {
        results.add(rank, Done::new(ending, Some(format!("{ending:?}")), 0.0));
    }
    results
}

#[test]
fn a_test_is_as_red_as_its_reddest_rank() {
    let cases = [
        ([Passed, Passed], Passed, "Passed", false),
        ([Skipped, Passed], Passed, "Passed", false),
        ([Skipped, Skipped], Skipped, "Skipped", false),
        ([Xpassed, Xfailed], Xfailed, "Xfailed", false),
        ([Passed, Failed], Failed, "rank 1: Failed", true),
        ([Xfailed, NotRun], NotRun, "rank 1: NotRun", true),
        ([Failed, Failed], Failed, "Failed", false),
        ([Failed, Crashed], Crashed, "rank 1: Crashed", true),
    ];
    for (endings, ending, reason, needs_new_worker) in cases {
        let done = results_of(&endings).combine(Duration::ZERO);
        assert_eq!(done.ending, ending, "{endings:?}");
        assert_eq!(done.reason.as_deref(), Some(reason), "{endings:?}");
        assert_eq!(done.needs_new_worker, needs_new_worker, "{endings:?}");
    }
}

#[test]
fn a_death_is_blamed_before_the_failures_that_it_causes() {
    let mut results = TestResults::new(2);
    results.add_failing(0, Some("connection reset".into()));
    results.add_death(1, "was killed by SIGSEGV");
    assert!(!results.all_ranks_fail());
    let reason = results.combine(Duration::ZERO).reason.unwrap();
    assert_eq!(reason, "rank 1: its process was killed by SIGSEGV mid-test");
}

#[test]
fn a_shared_fixture_that_fails_on_one_rank_is_reported() {
    let mut results = results_of(&[Passed, Passed]);
    let done = Done {
        shared_failures: vec!["teardown".into()],
        ..Done::new(Passed, None, 0.0)
    };
    results.add(1, done);
    assert_eq!(
        results.combine(Duration::ZERO).shared_failures,
        ["teardown"]
    );
}

fn rank_with(tests: &[&str], uncollected: &[(&str, bool)]) -> RankCollection {
    let to_file = |&(node, skipped): &(&str, bool)| Uncollected {
        node: node.to_owned(),
        skipped,
        reason: "cause".into(),
    };
    RankCollection {
        collected: Collected {
            tests: tests.iter().map(|&test| test.to_owned()).collect(),
            filter_matches: vec![Ok((0..tests.len()).collect())],
            ..Collected::default()
        },
        uncollected: uncollected.iter().map(to_file).collect(),
    }
}

#[test]
fn ranks_that_collect_different_tests_lose_none() {
    let rank_0 = rank_with(
        &[
            "a.py::copy[cuda:0]",
            "a.py::same",
            "b.py::only_0",
            "c.py::broken_on_1",
        ],
        &[("d.py", true), ("e.py", true)],
    );
    let rank_1 = rank_with(
        &["a.py::same", "a.py::copy[cuda:1]", "d.py::only_1"],
        &[("b.py", true), ("c.py", false), ("e.py", true)],
    );
    let mut collections =
        Collections::new(runner_of_kind(RunnerKind::Pytest), vec![rank_0, rank_1]);

    let combined = collections.combined();
    assert_eq!(combined.tests[4..], ["d.py::only_1"]);
    assert_eq!(combined.filter_matches, [Ok(vec![0, 1, 2, 3, 4])]);
    let skipped: Vec<_> = collections
        .skipped_on_all_ranks()
        .map(|file| &file.node)
        .collect();
    assert_eq!(skipped, ["e.py"]);

    let selections = collections.select(&Select {
        unwanted: vec![1],
        renamed: Vec::new(),
    });
    assert_eq!(selections[1].unwanted, [0]);
    assert_eq!(
        selections[1].renamed,
        [(1, "a.py::copy[cuda:0]".to_owned())]
    );

    let ending = |rank, test| {
        collections
            .result_if_missing(rank, test)
            .map(|done| done.ending)
    };
    assert_eq!(ending(1, "a.py::copy[cuda:0]"), None);
    assert_eq!(ending(1, "b.py::only_0"), None);
    assert_eq!(ending(0, "d.py::only_1"), None);
    assert_eq!(ending(1, "c.py::broken_on_1"), Some(Failed));
    assert_eq!(ending(0, "a.py::unknown"), Some(NotRun));
}
