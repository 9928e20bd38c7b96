//! What a test's results, oldest first, say about it.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::Past;

/// Where a test that still fails in a stage began to.
#[derive(Debug, PartialEq, Serialize)]
pub struct Onset<'p> {
    pub first_failure: &'p Past,
    pub last_pass: Option<&'p Past>,
}

impl Past {
    fn is_failure(&self) -> bool {
        matches!(&*self.outcome, "failed" | "timed_out" | "crashed")
    }

    fn is_pass(&self) -> bool {
        matches!(&*self.outcome, "passed" | "flaky" | "xpassed")
    }
}

pub fn onsets(results: &[Past]) -> Vec<Onset<'_>> {
    let mut stages: BTreeMap<&str, (Option<&Past>, Option<&Past>)> = BTreeMap::new();
    for result in results {
        let (last_pass, first_failure) = stages.entry(&result.stage).or_default();
        if result.is_pass() {
            (*last_pass, *first_failure) = (Some(result), None);
        } else if result.is_failure() {
            first_failure.get_or_insert(result);
        }
    }
    stages
        .into_values()
        .filter_map(|(last_pass, first)| {
            Some(Onset {
                first_failure: first?,
                last_pass,
            })
        })
        .collect()
}

/// The results of one commit in one stage together, in the order in which each first ran.
pub fn by_commit(results: &[Past]) -> Vec<Vec<&Past>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for result in results {
        groups
            .entry((&result.commit, result.dirty, &result.stage, result.degraded))
            .or_default()
            .push(result);
    }
    groups.into_values().collect()
}

/// The runs in which it passed only on a retry, or failed although the same clean commit has also passed.
pub fn flakes(results: &[Past]) -> usize {
    let of_commit = |group: Vec<&Past>| {
        let has_passed = group[0].commit.is_some()
            && !group[0].dirty
            && group.iter().any(|result| result.is_pass());
        group
            .iter()
            .filter(|result| result.outcome == "flaky" || has_passed && result.is_failure())
            .count()
    };
    by_commit(results).into_iter().map(of_commit).sum()
}

/// The mean time of its passes.
pub fn usual_time(results: &[Past]) -> Option<f64> {
    let times: Vec<_> = results
        .iter()
        .filter(|result| result.is_pass())
        .map(|result| result.duration_s)
        .collect();
    (!times.is_empty()).then(|| times.iter().sum::<f64>() / times.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is `COMMIT:OUTCOME`; a `+` marks uncommitted changes.
    fn results(words: &str) -> Vec<Past> {
        let past = |(commit, outcome): (&str, &str)| Past {
            commit: Some(commit.trim_end_matches('+').into()),
            dirty: commit.ends_with('+'),
            outcome: outcome.into(),
            ..Past::default()
        };
        words
            .split(' ')
            .filter_map(|word| word.split_once(':'))
            .map(past)
            .collect()
    }

    #[test]
    fn a_failure_begins_after_the_last_pass() {
        let all = results("a:failed b:passed c:skipped d:crashed e:failed");
        assert_eq!(
            onsets(&all),
            [Onset {
                first_failure: &all[3],
                last_pass: Some(&all[1])
            }]
        );
        assert_eq!(onsets(&results("a:failed b:flaky")), []);
    }

    #[test]
    fn a_fix_is_no_flake() {
        for (words, count) in [
            ("a:failed b:passed", 0),
            ("a+:failed a+:passed", 0),
            ("a:failed b:flaky a:passed", 2),
        ] {
            assert_eq!(flakes(&results(words)), count, "{words}");
        }
    }
}
