//! Groups the failures that probably have the same cause.

use std::cmp::Reverse;
use std::sync::LazyLock;

use index_vec::IndexSlice;
use indexmap::IndexMap;
use regex::Regex;
use serde::Serialize;

use super::indexes::{StageIndex, TestIndex};
use super::stage::StageData;
use crate::results::verdict::Outcome;
use crate::runners::test_id::TestId;

/// Matches the pieces of a reason that differ between two occurrences of the same failure.
///
/// Some numbers, such as a signal or an HTTP status, identify the failure. The first capture group
/// matches those, so that they can be kept.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let identifying_numbers = [
        r"(?:signal|status|code|errno|error|http|returned)[ :=]{1,3}-?[0-9]{1,3}\b",
        r"\b[45][0-9]{2} (?:client|server) error",
    ];
    let noise = [
        // An address.
        r"0x[0-9a-f]+",
        // A temporary file.
        r"/tmp/[^ ]+",
        // A hash or a UUID.
        r"\b[0-9a-f-]{16,}",
        // Any other number, with its unit if it is a size.
        r"\b[0-9]+(?:\.[0-9]+)?(?: ?[kmg]i?b)?",
    ];
    let pattern = format!(
        "(?i)({})|{}",
        identifying_numbers.join("|"),
        noise.join("|")
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Tests that have the same outcome, probably for the same cause.
#[derive(Debug, PartialEq, Serialize)]
pub struct Group {
    outcome: Outcome,
    members: Vec<(StageIndex, TestIndex)>,
}

/// Groups the red and flaky tests of all stages. Failures come first, then tests that did not run,
/// and then flaky tests. Within each of those, the largest group comes first.
pub fn group_by_cause(stages: &IndexSlice<StageIndex, [StageData]>) -> Vec<Group> {
    let mut groups: IndexMap<(Outcome, String), Group> = IndexMap::new();
    for (stage_index, stage) in stages.iter_enumerated() {
        for (test_index, test) in stage.tests.iter_enumerated() {
            if !test.outcome.needs_attention() {
                continue;
            }
            let reason = test.reason.as_deref().unwrap_or_default();
            let cause = cause_key(&TestId::guess(&test.id), reason);
            let group = groups.entry((test.outcome, cause)).or_insert(Group {
                outcome: test.outcome,
                members: Vec::new(),
            });
            group.members.push((stage_index, test_index));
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

/// The reason's first line without its noise, which is equal for failures with the same cause.
fn cause_key(id: &TestId, reason: &str) -> String {
    let first_line = reason.lines().next().unwrap_or_default();
    let masked = NOISE.replace_all(first_line, "$1#");

    // A bare assertion such as `assert 1 == 2` reads the same in tests that have nothing in common,
    // so it counts as one cause only within one test function.
    let message = first_line
        .trim_start_matches("AssertionError")
        .trim_start_matches([':', ' ']);
    if message.is_empty() || message.starts_with("assert") {
        format!("{masked} in {}", id.function())
    } else {
        masked.into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::{TestId, cause_key};

    fn cause(id: &str, reason: &str) -> String {
        cause_key(&TestId::guess(id), reason)
    }

    #[test]
    fn failures_share_a_cause_when_only_noise_differs() {
        assert_eq!(
            cause("a", "OOM: tried 20.00 MiB at 0x7f01"),
            cause("b", "OOM: tried 1.5 GiB at 0x55ab")
        );
        assert_eq!(
            cause("a", "refused: port 20001"),
            cause("b", "refused: port 20002")
        );
    }

    #[test]
    fn exit_codes_statuses_and_signals_are_not_noise() {
        for (first, second) in [
            ("exited with code -9", "exited with code -11"),
            ("500 Server Error for url", "503 Server Error for url"),
            ("HTTP 500", "HTTP 404"),
            ("killed by signal 9", "killed by signal 11"),
        ] {
            assert_ne!(cause("a", first), cause("b", second));
        }
    }

    #[test]
    fn bare_assertions_share_a_cause_only_within_one_function() {
        assert_eq!(
            cause("a.py::t[1]", "assert 1 == 2"),
            cause("a.py::t[2]", "assert 3 == 4")
        );
        assert_ne!(
            cause("a", "AssertionError: assert 1 == 2"),
            cause("b", "AssertionError: assert 1 == 2")
        );
    }
}
