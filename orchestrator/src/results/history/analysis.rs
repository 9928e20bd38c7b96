//! Analyses the past results of one test: when it began to fail, how flaky and how slow it is.
//!
//! Every function here takes the results oldest first.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::past_result::PastResult;

/// The point at which a test began to fail in a stage where it still fails.
#[derive(Debug, PartialEq, Serialize)]
pub struct Onset<'p> {
    pub first_failure: &'p PastResult,
    pub last_pass: Option<&'p PastResult>,
}

/// How a test stands in one stage, after the results that have been read so far.
#[derive(Default)]
struct StageState<'p> {
    last_pass: Option<&'p PastResult>,
    first_failure_since: Option<&'p PastResult>,
}

/// The onset of the failure in each stage where the test has failed since its last pass.
pub fn failure_onsets(results: &[PastResult]) -> Vec<Onset<'_>> {
    let mut by_stage: BTreeMap<&str, StageState> = BTreeMap::new();
    for result in results {
        let state = by_stage.entry(&result.stage).or_default();
        if result.is_pass() {
            state.last_pass = Some(result);
            state.first_failure_since = None;
        } else if result.is_failure() && state.first_failure_since.is_none() {
            state.first_failure_since = Some(result);
        }
    }
    let mut onsets = Vec::new();
    for state in by_stage.into_values() {
        if let Some(first_failure) = state.first_failure_since {
            onsets.push(Onset {
                first_failure,
                last_pass: state.last_pass,
            });
        }
    }
    onsets
}

/// The conditions that results must share to be comparable.
#[derive(PartialEq, Eq, Hash)]
struct Conditions<'p> {
    commit: Option<&'p str>,
    dirty: bool,
    stage: &'p str,
    degraded: bool,
}

/// Groups the results by commit and stage. The groups are in the order of their first results.
///
/// Dirty and degraded runs are kept apart from the others.
pub fn by_commit(results: &[PastResult]) -> Vec<Vec<&PastResult>> {
    let mut groups: IndexMap<Conditions, Vec<&PastResult>> = IndexMap::new();
    for result in results {
        let conditions = Conditions {
            commit: result.commit.as_deref(),
            dirty: result.dirty,
            stage: &result.stage,
            degraded: result.degraded,
        };
        groups.entry(conditions).or_default().push(result);
    }
    groups.into_values().collect()
}

/// A longer stretch of excused failures is a breakage, and not a flake.
const MAX_EXCUSED_FLAKES_IN_A_ROW: usize = 2;

/// Counts the runs in which the test passed only on a retry, or failed at a clean commit at which
/// it has also passed. An `UNSTABLE` test is never retried, so for it a failure that a pass soon
/// follows counts too.
pub fn count_flakes(results: &[PastResult]) -> usize {
    let mut flakes = HashSet::new();
    for group in by_commit(results) {
        let is_clean_commit = group[0].has_clean_commit_of(group[0]);
        let has_passed = is_clean_commit && group.iter().any(|result| result.is_pass());
        let has_passed_plainly =
            is_clean_commit && group.iter().any(|result| result.is_plain_pass());
        let is_flake = |result: &&PastResult| {
            result.is_flaky()
                || (has_passed && result.is_failure())
                || (has_passed_plainly && result.is_excused_failure())
        };
        flakes.extend(group.into_iter().filter(is_flake).map(std::ptr::from_ref));
    }
    for of_stage in by_stage(results).into_values() {
        let streaks: Vec<_> = of_stage
            .chunk_by(|left, right| left.outcome == right.outcome)
            .collect();
        for (index, streak) in streaks.iter().enumerate() {
            let is_short =
                streak[0].is_excused_failure() && streak.len() <= MAX_EXCUSED_FLAKES_IN_A_ROW;
            let is_pass_next = streaks
                .get(index + 1)
                .is_some_and(|next| next[0].is_plain_pass());
            if is_short && is_pass_next {
                flakes.extend(streak.iter().copied().map(std::ptr::from_ref));
            }
        }
    }
    flakes.len()
}

/// The results of each stage, oldest first.
pub fn by_stage(results: &[PastResult]) -> BTreeMap<&str, Vec<&PastResult>> {
    let mut by_stage: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for result in results {
        by_stage
            .entry(result.stage.as_str())
            .or_default()
            .push(result);
    }
    by_stage
}

/// The mean duration of the test's passes, or `None` if it has never passed.
pub fn mean_pass_duration_s(results: &[PastResult]) -> Option<f64> {
    let durations: Vec<f64> = results
        .iter()
        .filter(|result| result.is_pass())
        .map(|result| result.duration_s)
        .collect();
    if durations.is_empty() {
        return None;
    }
    Some(durations.iter().sum::<f64>() / durations.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is `COMMIT:OUTCOME`. A `+` after the commit marks uncommitted changes.
    fn parse_results(text: &str) -> Vec<PastResult> {
        let mut results = Vec::new();
        for word in text.split(' ') {
            let (commit, outcome) = word.split_once(':').unwrap();
            results.push(PastResult {
                commit: Some(commit.trim_end_matches('+').into()),
                dirty: commit.ends_with('+'),
                outcome: outcome.into(),
                ..PastResult::default()
            });
        }
        results
    }

    #[test]
    fn a_failure_begins_after_the_last_pass() {
        let results = parse_results("a:failed b:passed c:skipped d:crashed e:failed");
        let expected = Onset {
            first_failure: &results[3],
            last_pass: Some(&results[1]),
        };
        assert_eq!(failure_onsets(&results), [expected]);
        assert_eq!(failure_onsets(&parse_results("a:failed b:flaky")), []);
    }

    #[test]
    fn a_fix_is_not_a_flake() {
        for (text, flakes) in [
            ("a:failed b:passed", 0),
            ("a+:failed a+:passed", 0),
            ("a:failed b:flaky a:passed", 2),
        ] {
            assert_eq!(count_flakes(&parse_results(text)), flakes, "{text}");
        }
    }
}
