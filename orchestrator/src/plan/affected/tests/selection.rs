//! Holds the selector against a plain search, over random graphs of groups and files.

use std::collections::BTreeSet;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use super::support::{Files, candidate, pass, select};
use crate::plan::affected::carry::carry;
use crate::plan::affected::decision::{Candidate, Mode, Suspicion};
use crate::plan::affected::record::{
    Aspect, Conditions, Failures, Group, GroupIndex, Record, RecordBuilder, Use,
};
use crate::plan::affected::selector::{Selection, Selector};
use crate::project::test_support::fixed_seed;

const FILE_COUNT: usize = 12;
/// Each group is that of the test with the same index.
const IDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// What one group has used itself, and the groups that it links to. Links may form circles.
#[derive(Clone, Debug)]
struct Node {
    files: Vec<usize>,
    links: Vec<usize>,
}

fn graphs() -> impl Strategy<Value = Vec<Node>> {
    let node = (vec(0..FILE_COUNT, 0..3), vec(0..IDS.len(), 0..3));
    vec(
        node.prop_map(|(files, links)| Node { files, links }),
        IDS.len(),
    )
}

fn edits() -> impl Strategy<Value = BTreeSet<usize>> {
    btree_set(0..FILE_COUNT, 0..3)
}

fn record_of(graph: &[Node]) -> Record {
    let mut builder = RecordBuilder::default();
    for (id, node) in IDS.iter().zip(graph) {
        let read = |file: &usize| Use::Path(Aspect::Content, file.to_string(), "old".to_owned());
        let uses = node.files.iter().map(read);
        let group = Group {
            uses: uses.map(|used| builder.add_use(used)).collect(),
            links: node.links.iter().copied().map(GroupIndex::new).collect(),
            is_import: false,
        };
        let group = builder.groups.push(group);
        builder.tests.insert(id.to_string(), pass(group, 1.0));
    }
    builder.finish(Conditions::default())
}

fn files_after(edited: &BTreeSet<usize>) -> Files {
    let text = |file| if edited.contains(&file) { "new" } else { "old" };
    let files = (0..FILE_COUNT).map(|file| (file.to_string(), text(file).to_owned()));
    Files(files.collect())
}

fn reaches_edit(graph: &[Node], start: usize, edited: &BTreeSet<usize>) -> bool {
    let mut reached = BTreeSet::from([start]);
    for _ in graph {
        let linked = reached.iter().flat_map(|&node| graph[node].links.clone());
        reached.extend(linked.collect::<Vec<_>>());
    }
    let mut files = reached.iter().flat_map(|&node| &graph[node].files);
    files.any(|file| edited.contains(file))
}

fn which_run(selection: &Selection) -> Vec<bool> {
    let runs = |id| selection.decision.pass_of(id).is_none();
    IDS.map(runs).to_vec()
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn a_test_runs_if_and_only_if_it_reaches_an_edited_file(graph in graphs(), edited in edits()) {
        let selection = select(&IDS.map(candidate), &record_of(&graph), &files_after(&edited));

        let expected = (0..IDS.len()).map(|test| reaches_edit(&graph, test, &edited));
        prop_assert_eq!(which_run(&selection), expected.collect::<Vec<_>>());
    }

    #[test]
    fn tied_tests_run_together(
        graph in graphs(),
        edited in edits(),
        ties in vec(0..5usize, IDS.len()),
    ) {
        let tied = |(id, &tie)| Candidate { tie: Some(tie), ..candidate(id) };
        let candidates: Vec<_> = IDS.into_iter().zip(&ties).map(tied).collect();

        let selection = select(&candidates, &record_of(&graph), &files_after(&edited));

        let expected = ties.iter().map(|tie| {
            (0..IDS.len()).any(|test| ties[test] == *tie && reaches_edit(&graph, test, &edited))
        });
        prop_assert_eq!(which_run(&selection), expected.collect::<Vec<_>>());
    }

    #[test]
    fn a_carried_pass_depends_on_what_it_did_before(
        graph in graphs(),
        edited in edits(),
        wanted in btree_set(0..IDS.len(), 0..IDS.len()),
    ) {
        let is_wanted = |id: &str| wanted.iter().any(|&test| IDS[test] == id);
        let unedited = files_after(&BTreeSet::new());
        let mut builder = RecordBuilder::default();
        // A new record has groups of its own before the carried ones.
        builder.groups.push(Group::default());
        carry(&record_of(&graph), is_wanted, &BTreeSet::new(), &unedited, &mut builder);
        let carried = builder.finish(Conditions::default());

        let selection = select(&IDS.map(candidate), &carried, &files_after(&edited));

        let expected = (0..IDS.len())
            .map(|test| !wanted.contains(&test) || reaches_edit(&graph, test, &edited));
        prop_assert!(carried.is_sound());
        prop_assert_eq!(which_run(&selection), expected.collect::<Vec<_>>());
    }

    #[test]
    fn a_later_failure_cancels_a_pass(graph in graphs(), failed in 0..IDS.len()) {
        let candidates = IDS.map(candidate);
        let files = files_after(&BTreeSet::new());
        let mut selector = Selector::new(&candidates, Conditions::default(), &files);
        selector.add_failures(&Failures { version: 1, tests: vec![IDS[failed].to_owned()] });
        selector.add_record(1, &record_of(&graph));

        let selection = selector.finish(Mode::Reuse);

        let expected = (0..IDS.len()).map(|test| test == failed);
        prop_assert_eq!(which_run(&selection), expected.collect::<Vec<_>>());
        prop_assert_eq!(selection.decision.suspicion_of(IDS[failed]), Suspicion::FailedLast);
    }
}
