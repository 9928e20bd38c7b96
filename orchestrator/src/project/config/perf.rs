//! The `perf` section: which tests are benchmarks, and how their metrics are judged.

use schemars::JsonSchema;
use serde::Deserialize;

use super::opensearch::{Baseline, OpenSearch};
use super::stage_config::When;
use crate::project::syntax::pattern::Pattern;
use crate::project::syntax::values::Tolerance;

/// Settings for the performance gate, which compares benchmarks with their baselines.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Perf {
    /// Patterns for the tests that are benchmarks. A benchmark runs alone on the machine, and must
    /// report a metric.
    pub tests: Vec<Pattern>,
    /// The file of baselines. `{gpu}` is the name of the hardware, and `{stage}` that of the stage.
    pub baselines: String,
    /// How many times a benchmark is run before it is judged. Default: 5.
    #[schemars(range(min = 1, max = 1000))]
    pub samples: usize,
    /// The most times that a benchmark is run while its result stays inconclusive. Default: 15.
    #[schemars(range(min = 1, max = 1000))]
    pub max_samples: usize,
    /// How much worse than its baseline a metric may be without being a regression. Default: 10%.
    pub tolerance: Tolerance,
    /// If true, a regression is printed but leaves the run green.
    pub soft: bool,
    /// Overrides for some tests, metrics or stages. For each setting, the first rule that matches
    /// and has that setting wins.
    pub rules: Vec<Rule>,
    /// The index to which `perf upload` sends results. By default, baselines then come from it too.
    pub opensearch: Option<OpenSearch>,
}

impl Default for Perf {
    fn default() -> Self {
        Self {
            tests: Vec::new(),
            baselines: "ci/baselines/{gpu}.json".into(),
            samples: 5,
            max_samples: 15,
            tolerance: Tolerance(0.1),
            soft: false,
            rules: Vec::new(),
            opensearch: None,
        }
    }
}

/// Overrides `tolerance`, `soft` or both for the metrics that match.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Patterns for the ids of the tests to which this rule applies. Default: all tests.
    pub tests: Vec<Pattern>,
    /// Patterns for the names of the metrics to which this rule applies. Default: all metrics.
    pub metrics: Vec<Pattern>,
    /// Applies this rule only in pre-merge stages, or only in post-merge stages. Default: both.
    pub when: Option<When>,
    pub tolerance: Option<Tolerance>,
    pub soft: Option<bool>,
}

/// How strictly a metric is judged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GateSettings {
    pub tolerance: Tolerance,
    /// Whether a regression only gives a warning.
    pub soft: bool,
}

impl Perf {
    /// The OpenSearch index that holds the baselines, or `None` if they are in files.
    pub fn baseline_index(&self) -> Option<&OpenSearch> {
        self.opensearch
            .as_ref()
            .filter(|index| index.baseline != Baseline::Files)
    }

    /// The tolerance for one metric of a test, and whether its gate is soft, with `rules` applied.
    pub fn gate_settings(&self, test: &str, metric: &str, when: When) -> GateSettings {
        let mut tolerance = None;
        let mut soft = None;
        for rule in &self.rules {
            if rule.applies_to(test, metric, when) {
                tolerance = tolerance.or(rule.tolerance);
                soft = soft.or(rule.soft);
            }
        }
        GateSettings {
            tolerance: tolerance.unwrap_or(self.tolerance),
            soft: soft.unwrap_or(self.soft),
        }
    }
}

impl Rule {
    fn applies_to(&self, test: &str, metric: &str, stage_when: When) -> bool {
        is_empty_or_matches(&self.tests, test)
            && is_empty_or_matches(&self.metrics, metric)
            && self.when.is_none_or(|when| when == stage_when)
    }
}

fn is_empty_or_matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(name))
}
