//! The result of one benchmark, with a comparison for each of its metrics.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::comparison::{Comparison, MetricVerdict};
use crate::project::metrics::{Cases, NamedSeries, Series, all_series, cases_of_test};

/// The result of a test that reports metrics. Journals and `report.json` store this type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Benchmark {
    pub test: String,
    /// The GPU type or the CPU whose baseline applies.
    pub hardware: String,
    /// How many times the test ran to give these samples.
    pub runs: usize,
    pub comparisons: Vec<Comparison>,
}

/// Identifies one metric of one case.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct MetricName {
    case: String,
    metric: String,
}

impl MetricName {
    pub fn new(case: &str, metric: &str) -> Self {
        Self {
            case: case.to_owned(),
            metric: metric.to_owned(),
        }
    }
}

impl fmt::Display for MetricName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {}", self.metric, self.case)
    }
}

impl Benchmark {
    /// Whether no metric has regressed, is missing or is inconclusive.
    pub fn shows_no_problem(&self) -> bool {
        self.comparisons.iter().all(|comparison| {
            !comparison.is_regressed_or_missing()
                && comparison.verdict != MetricVerdict::Inconclusive
        })
    }

    /// Why the test fails, if one of its metrics is red.
    pub fn failure(&self) -> Option<String> {
        let first_red = self
            .comparisons
            .iter()
            .find(|comparison| comparison.is_red())?;
        // A case's full name starts with the test's id, which reports already show beside this.
        let case = first_red
            .case
            .strip_prefix(&self.test)
            .unwrap_or(&first_red.case)
            .trim_start_matches([' ', '/']);
        let description = format!("{case} {first_red}");
        Some(format!("REGRESSION DETECTED: {}", description.trim()))
    }

    /// The new samples of every metric that the test reported.
    pub fn measured(&self) -> Cases {
        let mut cases = Cases::new();
        for comparison in &self.comparisons {
            let Some(new) = &comparison.new else {
                continue;
            };
            let series = Series {
                better: comparison.better,
                unit: comparison.unit.clone(),
                samples: new.samples.clone(),
            };
            let metrics = cases.entry(comparison.case.clone()).or_default();
            metrics.insert(comparison.metric.clone(), series);
        }
        cases
    }

    /// Replaces everything that `baseline` has of this test with the new samples.
    ///
    /// Returns the metrics that the baseline loses, because the test no longer reports them.
    pub fn accept_into(&self, baseline: &mut Cases) -> Vec<MetricName> {
        let measured = self.measured();
        let old_cases = cloned_cases_of_test(baseline, &self.test);
        let mut removed_metrics = Vec::new();
        for NamedSeries { case, metric, .. } in all_series(&old_cases) {
            let is_still_reported = measured
                .get(case)
                .is_some_and(|metrics| metrics.contains_key(metric));
            if !is_still_reported {
                removed_metrics.push(MetricName::new(case, metric));
            }
        }
        for case in old_cases.keys() {
            baseline.remove(case);
        }
        baseline.extend(measured);
        removed_metrics
    }
}

/// A copy of the cases that belong to one test.
pub fn cloned_cases_of_test(cases: &Cases, test: &str) -> Cases {
    cases_of_test(cases, test)
        .map(|(case, metrics)| (case.clone(), metrics.clone()))
        .collect()
}
