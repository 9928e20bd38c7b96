//! Collects the benchmarks from the journals, and warns of results that leave the run green.

use super::accepted::AcceptedJournals;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::perf::rules::benchmark::Benchmark;
use crate::results::perf::rules::comparison::MetricVerdict;

/// The results of all benchmarks, sorted by test.
pub fn collect(accepted: &AcceptedJournals) -> Vec<Benchmark> {
    let mut benchmarks: Vec<Benchmark> = accepted
        .iter()
        .flat_map(Journal::attempts)
        .filter_map(|attempt| attempt.benchmark.as_deref().cloned())
        .collect();
    benchmarks.sort_by(|left, right| left.test.cmp(&right.test));
    benchmarks
}

/// Warnings about soft regressions, metrics too noisy to judge, and metrics without a baseline.
pub fn warnings(benchmarks: &[Benchmark]) -> Vec<Fault> {
    let mut warnings = Vec::new();
    for benchmark in benchmarks {
        for comparison in &benchmark.comparisons {
            if comparison.is_regressed_or_missing() && comparison.soft {
                let message = format!("REGRESSION DETECTED: {} {comparison}", comparison.case);
                warnings.push(Fault::warning(FaultCode::Regression, message));
            }
        }
        if let Some(warning) = noise_warning(benchmark) {
            warnings.push(warning);
        }
    }
    if let Some(warning) = no_baseline_warning(benchmarks) {
        warnings.push(warning);
    }
    warnings
}

/// One warning for all of a test's inconclusive metrics.
///
/// Noise affects all metrics of a test at once, and a line for each would bury a real regression.
fn noise_warning(benchmark: &Benchmark) -> Option<Fault> {
    let mut inconclusive = benchmark
        .comparisons
        .iter()
        .filter(|comparison| comparison.verdict == MetricVerdict::Inconclusive);
    let first = inconclusive.next()?;
    let mut message = format!("too noisy to judge: {} {first}", first.case);
    let more = inconclusive.count();
    if more > 0 {
        message += &format!("; and {more} more of this test, in report.json");
    }
    Some(Fault::warning(FaultCode::Inconclusive, message))
}

fn no_baseline_warning(benchmarks: &[Benchmark]) -> Option<Fault> {
    let hardware = &benchmarks.first()?.hardware;
    let comparisons = || {
        benchmarks
            .iter()
            .flat_map(|benchmark| &benchmark.comparisons)
    };
    let unjudged = comparisons()
        .filter(|comparison| comparison.verdict == MetricVerdict::New)
        .count();
    if unjudged == 0 {
        return None;
    }
    let total = comparisons().count();
    let message = format!(
        "{unjudged} of {total} metrics have no baseline for {hardware}, and were not judged; \
         `ci-run perf accept` stores one"
    );
    Some(Fault::warning(FaultCode::NoBaseline, message))
}
