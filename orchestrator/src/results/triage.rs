//! The result of `triage`, which `--json` prints and `pipeline.json` holds.
//!
//! Later releases must be able to read this format. Add fields with defaults, and change none.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::host::text::{counted, human_duration};

pub const VERSION: u32 = 1;

/// The labels of the red tests of a run or a pipeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Triage {
    pub version: u32,
    /// The commit with which the checkout was compared.
    pub base: String,
    pub tests: Vec<Diagnosis>,
    /// How many red tests have no label, because the run never came to them.
    pub unreached: usize,
    /// How many times a test was run, including those that ran before a red one.
    pub runs: usize,
    pub seconds: f64,
}

/// Whose fault a red test is.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    New,
    NeedsEarlierTests,
    #[default]
    Unknown,
    Flaky,
    BrokenOnBase,
}

/// What was found out about one red test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub id: String,
    pub stage: String,
    pub label: Label,
    /// The reason for the label, in words. With `like`, it speaks of that test.
    pub evidence: String,
    pub here: Tally,
    /// This includes the results that the store had.
    pub base: Tally,
    /// The test with the same cause whose label this one has taken, without a run of its own.
    pub like: Option<String>,
    /// The earlier tests and imported files after which the test fails.
    pub culprits: Vec<String>,
    /// With `--culprit`, the commit that broke the test, if it was found.
    pub commit: Option<String>,
    /// With `--culprit`, how the search ended, in words.
    pub commit_evidence: Option<String>,
}

/// How the trials of a test in one checkout ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
}

impl Label {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::NeedsEarlierTests => "needs_earlier_tests",
            Self::Unknown => "unknown",
            Self::Flaky => "flaky",
            Self::BrokenOnBase => "broken_on_base",
        }
    }
}

impl Triage {
    /// The tests, with those that have the same label and evidence together. What needs the
    /// author's attention comes first.
    pub fn groups(&self) -> Vec<Vec<&Diagnosis>> {
        let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
        for test in &self.tests {
            let key = (test.label, &test.evidence, &test.commit_evidence);
            groups.entry(key).or_default().push(test);
        }
        groups.sort_by(|left, _, right, _| left.0.cmp(&right.0));
        let mut groups: Vec<_> = groups.into_values().collect();
        for group in &mut groups {
            group.sort_by_key(|test| test.like.is_some());
        }
        groups
    }

    /// One sentence that counts the labels and the cost. It holds no text of the user's.
    pub fn describe(&self) -> String {
        let mut counts = BTreeMap::<Label, usize>::new();
        for test in &self.tests {
            *counts.entry(test.label).or_default() += 1;
        }
        let mut pieces: Vec<_> = counts
            .into_iter()
            .map(|(label, count)| format!("{count} {}", label.name()))
            .collect();
        if pieces.is_empty() {
            pieces.push("no test has failed".to_owned());
        }
        if self.unreached > 0 {
            pieces.push(format!("{} never reached", self.unreached));
        }
        let runs = counted(self.runs, "run");
        let time = human_duration(self.seconds);
        format!("{} ({runs} in {time})", pieces.join(", "))
    }
}

/// The evidence of one of [`Triage::groups`], with the number of its tests that were not run.
pub fn evidence_of(group: &[&Diagnosis]) -> String {
    let evidence = &group[0].evidence;
    match group.iter().filter(|test| test.like.is_some()).count() {
        0 => evidence.clone(),
        count => {
            format!("{evidence} (for {count} of these, a test with the same cause was run instead)")
        }
    }
}

/// The start of a commit's hash, as messages show it.
pub fn short_commit(commit: &str) -> String {
    commit.chars().take(10).collect()
}
