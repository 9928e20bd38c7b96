//! Analyses the past results of one test: when it began to fail, how flaky and how slow it is.
//!
//! Every function here takes the results oldest first.

use std::collections::BTreeMap;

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

/// Counts the runs in which the test passed only on a retry, or failed at a clean commit at which
/// it has also passed.
pub fn count_flakes(results: &[PastResult]) -> usize {
    let mut flakes = 0;
    for group in by_commit(results) {
        let is_clean_commit = group[0].commit.is_some() && !group[0].dirty;
        let same_code_passed = is_clean_commit && group.iter().any(|result| result.is_pass());
        flakes += group
            .iter()
            .filter(|result| result.is_flaky() || (same_code_passed && result.is_failure()))
            .count();
    }
    flakes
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
