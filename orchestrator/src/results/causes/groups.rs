//! Groups the red and flaky tests of one or more stages by their cause.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::key::cause_key;
use crate::results::verdict::{Outcome, ReportedTest};

/// Tests that have the same outcome, probably for the same cause.
pub struct Cause<'r> {
    pub outcome: Outcome,
    /// With the outcome, this identifies the cause in other reports too.
    pub key: String,
    /// In the order of the stages and of their reports. There is at least one.
    pub members: Vec<Member<'r>>,
}

#[derive(Clone, Copy)]
pub struct Member<'r> {
    /// The position of the test's stage among those that were grouped.
    pub stage: usize,
    /// The position of the test among those of its stage.
    pub index: usize,
    pub test: &'r ReportedTest,
}

impl<'r> Cause<'r> {
    /// The test whose message and output stand for all.
    pub fn first(&self) -> &'r ReportedTest {
        self.members[0].test
    }
}

/// Takes the tests of each stage. Failures come first, then tests that did not run, and then flaky
/// tests. Within each of those, the largest group comes first.
pub fn group_by_cause<'r>(stages: impl IntoIterator<Item = &'r [ReportedTest]>) -> Vec<Cause<'r>> {
    let mut causes: IndexMap<(Outcome, String), Cause> = IndexMap::new();
    for (stage, tests) in stages.into_iter().enumerate() {
        for (index, test) in tests.iter().enumerate() {
            if !test.outcome.needs_attention() {
                continue;
            }
            let key = key_of(test);
            let cause = causes.entry((test.outcome, key.clone())).or_insert(Cause {
                outcome: test.outcome,
                key,
                members: Vec::new(),
            });
            cause.members.push(Member { stage, index, test });
        }
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.sort_by_key(|cause| {
        (
            !cause.outcome.is_failure(),
            !cause.outcome.is_red(),
            Reverse(cause.members.len()),
        )
    });
    causes
}

fn key_of(test: &ReportedTest) -> String {
    let reason = test.reason.as_deref().unwrap_or_default();
    // ci-run words these reasons itself, and their numbers name parts and signals.
    if test.outcome == Outcome::NotRun {
        return reason.to_owned();
    }
    let place = test.place();
    let line = place.map_or(0, |place| place.at.line);
    let key = cause_key(&test.id, reason, place);
    match key.place {
        Some(source) => format!("{} at line {line} of {source}", key.message),
        None => key.message,
    }
}
