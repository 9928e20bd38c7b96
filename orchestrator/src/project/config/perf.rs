//! Which tests are benchmarks, and how their metrics are judged.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Pattern;
use super::opensearch::{Baseline, OpenSearch};
use super::stage::When;
use crate::project::syntax::values::Tolerance;

/// Settings for the performance gate.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Perf {
    /// Patterns for the tests that are benchmarks: they run alone on the machine, and must report a metric.
    pub tests: Vec<Pattern>,
    /// The file of baselines. `{gpu}` is the hardware's name, and `{stage}` the stage's.
    pub baselines: String,
    /// How many separate runs of a benchmark are judged. Default: 5.
    #[schemars(range(min = 1, max = 1000))]
    pub samples: usize,
    /// How many it may take while the result is inconclusive. Default: 15.
    #[schemars(range(min = 1, max = 1000))]
    pub max_samples: usize,
    /// A smaller change is no regression. Default: 10%.
    pub tolerance: Tolerance,
    /// A regression is printed, and the run stays green.
    pub soft: bool,
    /// Exceptions. For each setting, the first rule that matches and has it wins.
    pub rules: Vec<Rule>,
    /// Where `perf upload` sends results, and where baselines then come from.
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

/// Other settings for some metrics.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// Patterns for test ids. Default: all.
    pub tests: Vec<Pattern>,
    /// Patterns for the names of metrics. Default: all.
    pub metrics: Vec<Pattern>,
    /// Only in stages of this kind.
    pub when: Option<When>,
    pub tolerance: Option<Tolerance>,
    pub soft: Option<bool>,
}

impl Perf {
    /// The index that holds the baselines, unless files do.
    pub fn baseline_index(&self) -> Option<&OpenSearch> {
        self.opensearch
            .as_ref()
            .filter(|index| index.baseline != Baseline::Files)
    }

    /// The tolerance, and whether the gate is soft.
    pub fn terms(&self, test: &str, metric: &str, when: When) -> (Tolerance, bool) {
        let covers = |patterns: &[Pattern], name| {
            patterns.is_empty() || patterns.iter().any(|one| one.matches(name))
        };
        let rules = || {
            let named = self
                .rules
                .iter()
                .filter(|rule| covers(&rule.tests, test) && covers(&rule.metrics, metric));
            named.filter(|rule| rule.when.is_none_or(|own| own == when))
        };
        let tolerance = rules()
            .find_map(|rule| rule.tolerance)
            .unwrap_or(self.tolerance);
        (
            tolerance,
            rules().find_map(|rule| rule.soft).unwrap_or(self.soft),
        )
    }
}
