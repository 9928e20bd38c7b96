//! Shows how benchmarks' metrics compare with their baselines.

use std::collections::BTreeMap;

use crate::host::text::one_line;
use crate::results::perf::rules::comparison::{Comparison, MetricVerdict};

/// A line for each metric under the name of its case, and then the totals. The metrics of one case
/// must be adjacent in `comparisons`.
pub fn table(comparisons: &[&Comparison]) -> String {
    let mut text = String::new();
    for same_case in comparisons.chunk_by(|a, b| a.case == b.case) {
        text += &format!("case {}\n", one_line(&same_case[0].case));
        for comparison in same_case {
            let verdict = verdict_name(comparison.verdict);
            let description = one_line(&comparison.to_string());
            text += &format!("  {verdict:12}  {description}\n");
        }
    }
    text + &totals(comparisons)
}

/// A line that counts the metrics with each verdict, worst first.
pub fn totals(comparisons: &[&Comparison]) -> String {
    if comparisons.is_empty() {
        return "metrics: none\n".to_owned();
    }
    let mut count_by_verdict: BTreeMap<MetricVerdict, usize> = BTreeMap::new();
    for comparison in comparisons {
        *count_by_verdict.entry(comparison.verdict).or_default() += 1;
    }
    let counts: Vec<_> = count_by_verdict
        .into_iter()
        .map(|(verdict, count)| format!("{count} {}", verdict_name(verdict)))
        .collect();
    format!("metrics: {}\n", counts.join(", "))
}

fn verdict_name(verdict: MetricVerdict) -> &'static str {
    match verdict {
        MetricVerdict::Regressed => "regressed",
        MetricVerdict::Missing => "missing",
        MetricVerdict::Inconclusive => "inconclusive",
        MetricVerdict::New => "new",
        MetricVerdict::Improved => "improved",
        MetricVerdict::Unchanged => "unchanged",
    }
}
