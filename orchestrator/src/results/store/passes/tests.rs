//! Tests of which passes a store's failures cancel.

use std::collections::BTreeSet;

use super::reuse::{PassQuery, StageRecords};
use crate::host::scratch::Scratch;
use crate::host::store::{self, Store};
use crate::results::passes::reuse::{Failure, StagePasses, VERSION};

const COMMIT: &str = "0123456789012345678901234567890123456789";

struct Prefixes {
    trusted: Store,
    pull_request: Store,
    _folder: Scratch,
}

impl Prefixes {
    fn new() -> Self {
        let folder = Scratch::new(&std::env::temp_dir()).unwrap();
        let store = store::open_folder(folder.path()).unwrap();
        Self {
            trusted: store.under("trusted"),
            pull_request: store.under("pull"),
            _folder: folder,
        }
    }

    fn trusted(&self, split: &str) -> StageRecords {
        let readable = std::slice::from_ref(&self.trusted);
        StageRecords::new(&self.trusted, readable, COMMIT, split)
    }

    fn pull_request(&self, split: &str) -> StageRecords {
        let readable = [self.trusted.clone(), self.pull_request.clone()];
        StageRecords::new(&self.pull_request, &readable, COMMIT, split)
    }
}

fn pass(records: &StageRecords, run: &str, tests: &[&str], earlier_failures: BTreeSet<String>) {
    let passes = StagePasses {
        version: VERSION,
        pipeline: run.into(),
        configuration: "same".into(),
        passed: tests.iter().map(|&id| (id.into(), run.into())).collect(),
        ..StagePasses::default()
    };
    records.add_passes(passes, earlier_failures).unwrap();
}

fn fail(records: &StageRecords, run: &str, test: &str) {
    let failure = Failure {
        test: test.into(),
        at: String::new(),
        unstarted: false,
    };
    records.close_run(run, &[failure]).unwrap();
}

fn standing(records: &StageRecords) -> String {
    let query = PassQuery {
        configuration: Some("same"),
        pipeline: None,
        is_same_stage: &|split| split.starts_with("A-"),
    };
    let records = records.standing_passes(&query).unwrap().records;
    let tests = records
        .into_iter()
        .flat_map(|record| record.passed.into_keys());
    tests.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn only_a_failure_that_the_run_had_not_seen_cancels_its_pass() {
    let prefixes = Prefixes::new();
    let records = prefixes.trusted("A-1");
    fail(&records, "before", "a");
    let seen = records.failures_so_far().unwrap();
    fail(&records, "meanwhile", "b");
    pass(&records, "run", &["a", "b", "c", "d"], seen);
    assert_eq!(standing(&records), "acd");

    // A merge that is repeated, a failure in another split, and one in another stage.
    fail(&records, "before", "a");
    fail(&prefixes.trusted("A-2"), "after", "c");
    fail(&prefixes.trusted("A"), "after", "d");
    assert_eq!(standing(&records), "ad");
}

#[test]
fn a_run_that_never_stores_its_end_cancels_the_passes_of_its_tests() {
    let prefixes = Prefixes::new();
    let records = prefixes.trusted("A-1");
    pass(&records, "first", &["a", "b"], BTreeSet::new());
    records.open_run("second", ["a".into()].into()).unwrap();
    assert_eq!(standing(&records), "b");
    records.close_run("second", &[]).unwrap();
    assert_eq!(standing(&records), "ab");

    let key = format!("passes/{COMMIT}/A/A-1/third.0.failed");
    prefixes.trusted.put(&key, b"damaged").unwrap();
    assert_eq!(standing(&records), "");
}

#[test]
fn what_a_pull_request_wrote_serves_only_that_pull_request() {
    let prefixes = Prefixes::new();
    let trusted = prefixes.trusted("A-1");
    let pull_request = prefixes.pull_request("A-1");
    pass(&trusted, "main", &["a", "b"], BTreeSet::new());
    pass(&pull_request, "pull", &["c"], BTreeSet::new());
    fail(&pull_request, "pull", "a");
    assert_eq!(standing(&trusted), "ab");
    assert_eq!(standing(&pull_request), "bc");
}
