//! The results of one part of one run, which is the unit in which the history grows.
//!
//! The store holds these records, so add fields with defaults, and change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::plan::format::part_name;
use crate::results::verdict::{Outcome, Report};
use crate::results::verdict::{ReportedAttempt, ReportedTest};
use crate::runners::ending::Ending;

/// The tests that really ran in one part. `run`, `stage` and `part` together identify it.
#[derive(Serialize, Deserialize)]
pub struct PartResults {
    pub run: String,
    pub stage: String,
    pub part: String,
    /// In RFC 3339.
    pub started: String,
    pub commit: Option<String>,
    pub dirty: bool,
    pub degraded: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub tests: Vec<TestResult>,
}

#[derive(Serialize, Deserialize)]
pub struct TestResult {
    pub id: String,
    /// The name of an [`Outcome`].
    pub outcome: String,
    /// The mean duration of the test's attempts.
    pub duration_s: f64,
}

impl PartResults {
    /// The results of each of the report's parts that left a journal.
    pub fn of(report: &Report) -> Vec<Self> {
        let mut tests_by_part = tests_by_part(report);
        let mut parts = Vec::new();
        for part in &report.parts {
            if let Some(run) = &part.run_id
                && let Some(started) = &part.started_at
            {
                parts.push(Self {
                    run: run.clone(),
                    stage: report.stage.clone(),
                    part: part.name.clone(),
                    started: started.clone(),
                    commit: report.commit.clone(),
                    dirty: report.dirty,
                    degraded: report.degraded,
                    host: part.host.clone(),
                    tests: tests_by_part.remove(&part.name).unwrap_or_default(),
                });
            }
        }
        parts
    }
}

fn tests_by_part(report: &Report) -> BTreeMap<String, Vec<TestResult>> {
    let mut tests_by_part: BTreeMap<String, Vec<TestResult>> = BTreeMap::new();
    for test in &report.tests {
        if test.outcome == Outcome::NotRun {
            continue;
        }
        let part = match &test.part {
            Some(part) => part.clone(),
            // A failed import ran in no part, and the first part reports it.
            None if test.outcome.is_failure() => part_name(0),
            None => continue,
        };
        tests_by_part.entry(part).or_default().push(TestResult {
            id: test.id.to_string(),
            outcome: outcome_to_record(report, test).name().to_owned(),
            duration_s: test.duration_s / f64::from(test.attempts.max(1)),
        });
    }
    tests_by_part
}

/// Under `--repeat`, one failure makes a test red. If it has passed too, the history calls it flaky.
fn outcome_to_record(report: &Report, test: &ReportedTest) -> Outcome {
    let has_failed = test.details.iter().any(ReportedAttempt::is_failure);
    let has_passed = test
        .details
        .iter()
        .any(|attempt| attempt.ending == Ending::Passed);
    // The samples of a benchmark pass, up to the last, at which all are judged.
    let is_benchmark = || {
        report
            .benchmarks
            .iter()
            .any(|benchmark| test.id.as_str() == benchmark.test)
    };
    if has_failed && has_passed && !is_benchmark() {
        Outcome::Flaky
    } else {
        test.outcome
    }
}
