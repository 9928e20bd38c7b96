//! Searches simulated histories for a planted commit.

use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::project::changes::Commit;
use crate::project::test_support::fixed_seed;
use crate::run::triage::rules::commit_search::{Answer, CommitSearch, State};

/// Commit N touches the Nth file, and its id is N. The newest comes first.
fn history(files: &[&str]) -> Vec<Commit> {
    let commit = |(number, file): (usize, &&str)| Commit {
        id: number.to_string(),
        parents: Vec::from_iter(number.checked_sub(1).map(|parent| parent.to_string())),
        subject: String::new(),
        files: vec![file.into()],
    };
    files.iter().enumerate().map(commit).rev().collect()
}

/// Returns the answer, and the numbers of the commits that were tried.
fn finish<'c>(
    mut search: CommitSearch<'c>,
    state_of: impl Fn(usize) -> State,
) -> (Answer<'c>, Vec<usize>) {
    let mut tried = Vec::new();
    while let Answer::Try(id) = search.next() {
        let number = id.parse().unwrap();
        assert!(!tried.contains(&number));
        tried.push(number);
        search.record(id, state_of(number));
    }
    (search.next(), tried)
}

fn bad_from(first: usize) -> impl Fn(usize) -> State {
    move |number| {
        if number >= first {
            State::Bad
        } else {
            State::Good
        }
    }
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn only_commits_that_touch_a_used_file_are_tried(
        mut files in prop::collection::vec(prop::sample::select(vec!["used.py", "other.py"]), 1..60),
        culprit: prop::sample::Index,
    ) {
        let culprit = culprit.index(files.len());
        files[culprit] = "used.py";
        let commits = history(&files);
        let mut search = CommitSearch::new(&commits, true);
        search.add_used(&BTreeSet::from(["used.py".into()]), true);
        search.record(&commits[0].id, State::Bad);

        let (answer, tried) = finish(search, bad_from(culprit));

        let id = culprit.to_string();
        prop_assert_eq!(answer, Answer::Among(vec![&id]));
        prop_assert!(tried.len() <= 7);
        prop_assert!(tried.iter().all(|&number| files[number] == "used.py"));
    }

    #[test]
    fn a_source_of_a_build_is_found_although_no_test_opens_it(
        mut files in prop::collection::vec(prop::sample::select(vec!["used.py", "other.py"]), 1..60),
        culprit: prop::sample::Index,
    ) {
        let culprit = culprit.index(files.len());
        files[culprit] = "kernel.cu";
        let commits = history(&files);
        let mut search = CommitSearch::new(&commits, true);
        search.add_used(&BTreeSet::from(["used.py".into()]), false);
        search.record(&commits[0].id, State::Bad);

        let (answer, tried) = finish(search, bad_from(culprit));

        let id = culprit.to_string();
        prop_assert_eq!(answer, Answer::Among(vec![&id]));
        prop_assert!(tried.len() <= 13);
    }
}

#[test]
fn a_search_with_no_good_start_looks_at_recent_commits_first() {
    let commits = history(&["a.py"; 1000]);
    let begin = || {
        let mut search = CommitSearch::new(&commits, false);
        search.record("999", State::Bad);
        search
    };
    let (answer, tried) = finish(begin(), bad_from(990));
    assert_eq!(answer, Answer::Among(vec!["990"]));
    assert!(tried.iter().all(|&number| number > 970), "{tried:?}");
    assert_eq!(finish(begin(), bad_from(0)).0, Answer::Older);
}

#[test]
fn a_commit_that_cannot_be_judged_stays_a_suspect() {
    let commits = history(&["a.py"; 8]);
    let state_of = |number| {
        if number == 4 {
            State::Unclear
        } else {
            bad_from(5)(number)
        }
    };
    let (answer, _) = finish(CommitSearch::new(&commits, true), state_of);
    assert_eq!(answer, Answer::Among(vec!["5", "4"]));
}

#[test]
fn if_every_commit_is_good_none_is_blamed() {
    let commits = history(&["a.py"; 8]);
    let (answer, _) = finish(CommitSearch::new(&commits, true), |_| State::Good);
    assert_eq!(answer, Answer::NoCommit);
}

#[test]
fn a_search_gives_up_among_commits_that_cannot_be_judged() {
    let commits = history(&["a.py"; 100]);
    let (answer, tried) = finish(CommitSearch::new(&commits, true), |_| State::Unclear);
    assert!(matches!(answer, Answer::Among(ids) if ids.len() == 100));
    assert_eq!(tried.len(), 8);
}
