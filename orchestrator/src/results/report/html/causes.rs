//! Which failures have one cause.

use std::cmp::Reverse;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::Serialize;

use super::stage::{Stage, Test};
use crate::results::verdict::Outcome;
use crate::runners::test_id::TestId;

/// What differs between two sightings of one fault. The first group is a number that names the fault, and stays.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let kept = r"(?:signal|status|code|errno|error|http|returned)[ :=]{1,3}-?[0-9]{1,3}\b|\b[45][0-9]{2} (?:client|server) error";
    let noise = r"0x[0-9a-f]+|/tmp/[^ ]+|\b[0-9a-f-]{16,}|\b[0-9]+(?:\.[0-9]+)?(?: ?[kmg]i?b)?";
    Regex::new(&format!("(?i)({kept})|{noise}")).expect("the pattern is valid")
});

#[derive(Debug, PartialEq, Serialize)]
pub struct Group {
    outcome: Outcome,
    /// The places of a stage, and of a test in it.
    members: Vec<(usize, usize)>,
}

/// Failures, then tests that did not run, then flaky ones; among each, the largest group first.
pub fn groups(stages: &[Stage]) -> Vec<Group> {
    let mut groups: IndexMap<_, Group> = IndexMap::new();
    for (stage, tests) in stages.iter().map(|stage| &stage.tests).enumerate() {
        for (place, Test(id, outcome, .., reason)) in tests.iter().enumerate() {
            if outcome.is_red() || *outcome == Outcome::Flaky {
                let group = groups.entry((
                    *outcome,
                    cause(&TestId::guess(id), reason.as_deref().unwrap_or_default()),
                ));
                group
                    .or_insert(Group {
                        outcome: *outcome,
                        members: Vec::new(),
                    })
                    .members
                    .push((stage, place));
            }
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| {
        (
            !group.outcome.is_failure(),
            !group.outcome.is_red(),
            Reverse(group.members.len()),
        )
    });
    groups
}

/// Equal for failures with one cause.
pub fn cause(id: &TestId, reason: &str) -> String {
    let first = reason.lines().next().unwrap_or_default();
    let masked = NOISE.replace_all(first, "$1#");
    // `assert 1 == 2` reads the same in tests that have nothing in common.
    let bare = first
        .trim_start_matches("AssertionError")
        .trim_start_matches([':', ' ']);
    if bare.is_empty() || bare.starts_with("assert") {
        format!("{masked} in {}", id.function())
    } else {
        masked.into_owned()
    }
}
