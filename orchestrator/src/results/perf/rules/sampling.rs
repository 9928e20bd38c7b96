//! Collects a benchmark's samples over separate runs, until there are enough to judge.

use std::collections::BTreeSet;

use super::benchmark::{MetricName, cloned_cases_of_test};
use super::compare::compare;
use super::comparison::{Comparison, MetricVerdict};
use super::judge::looks_worse;
use crate::project::config::Perf;
use crate::project::config::stage::When;
use crate::project::metrics::{Better, Cases, NamedSeries, all_series, case_name, cases_of_test};

use super::benchmark::Benchmark;

/// The samples that a benchmark has given so far.
#[derive(Default)]
pub struct Samples {
    cases: Cases,
    runs: usize,
    /// The metrics that have their verdict, and take no more samples.
    ///
    /// The further runs that a noisier metric needs must not undo those verdicts.
    decided: BTreeSet<MetricName>,
}

impl Samples {
    /// Adds what one run reported. See `Gate::add_run` for `samples_are_independent`.
    fn add(&mut self, reported: Cases, samples_are_independent: bool) -> Result<(), String> {
        if self.runs > 0 {
            self.check_same_metrics(&reported)?;
        }
        self.runs += 1;
        for (case, metrics) in reported {
            for (metric, mut series) in metrics {
                if self.decided.contains(&MetricName::new(&case, &metric)) {
                    continue;
                }
                if !samples_are_independent {
                    series = series.into_one_sample();
                }
                let collected_metrics = self.cases.entry(case.clone()).or_default();
                if let Some(collected) = collected_metrics.get_mut(&metric) {
                    collected.samples.extend(series.samples);
                } else {
                    collected_metrics.insert(metric, series);
                }
            }
        }
        Ok(())
    }

    /// Checks that a run reports the same metrics as the earlier runs, in the same way.
    ///
    /// Otherwise, samples of different things would be judged as one.
    fn check_same_metrics(&self, reported: &Cases) -> Result<(), String> {
        let earlier = definitions(&self.cases);
        let current = definitions(reported);
        match earlier.symmetric_difference(&current).next() {
            Some(MetricDefinition { case, metric, .. }) => Err(format!(
                "{metric} of {case} was not reported in every run, \
                 or not in one unit and direction"
            )),
            None => Ok(()),
        }
    }
}

/// Everything about a metric except its samples.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MetricDefinition<'c> {
    case: &'c str,
    metric: &'c str,
    unit: &'c str,
    lower_is_better: bool,
}

fn definitions(cases: &Cases) -> BTreeSet<MetricDefinition<'_>> {
    all_series(cases)
        .map(
            |NamedSeries {
                 case,
                 metric,
                 series,
             }| MetricDefinition {
                case,
                metric,
                unit: &series.unit,
                lower_is_better: series.better == Better::Lower,
            },
        )
        .collect()
}

/// The performance gate of one run: the project's rules, and the baseline for the run's hardware.
pub struct Gate<'g> {
    pub config: &'g Perf,
    /// Whether the stage runs before or after a merge. The project's rules may depend on that.
    pub when: When,
    pub hardware: String,
    pub baseline: Cases,
}

impl Gate<'_> {
    pub fn has_baseline(&self, test: &str) -> bool {
        cases_of_test(&self.baseline, test).next().is_some()
    }

    /// Adds the metrics of one run of `test`. Returns `None` if the test must run again.
    ///
    /// `samples_are_independent` says that each reported sample comes from a process of its own.
    /// Otherwise, the run counts as one sample.
    pub fn add_run(
        &self,
        test: &str,
        samples: &mut Samples,
        reported: Cases,
        samples_are_independent: bool,
    ) -> Result<Option<Benchmark>, String> {
        let reported = with_full_case_names(test, reported);
        samples.add(reported, samples_are_independent)?;
        let benchmark = self.judge(test, samples)?;

        samples.decided = benchmark
            .comparisons
            .iter()
            .filter(|comparison| !self.needs_more_samples(comparison, samples_are_independent))
            .map(|comparison| MetricName::new(&comparison.case, &comparison.metric))
            .collect();
        let all_are_decided = samples.decided.len() == benchmark.comparisons.len();
        Ok(all_are_decided.then_some(benchmark))
    }

    /// Judges the samples that there are, however few.
    pub fn judge(&self, test: &str, samples: &Samples) -> Result<Benchmark, String> {
        let baseline = cloned_cases_of_test(&self.baseline, test);
        let gate_settings_of = |metric: &str| self.config.gate_settings(test, metric, self.when);
        let comparisons = compare(&baseline, &samples.cases, gate_settings_of)
            .map_err(|cause| format!("{cause}: if that is meant, remove it from the baseline"))?;
        Ok(Benchmark {
            test: test.to_owned(),
            hardware: self.hardware.clone(),
            runs: samples.runs,
            comparisons,
        })
    }

    fn needs_more_samples(&self, comparison: &Comparison, samples_are_independent: bool) -> bool {
        let Some(new) = &comparison.new else {
            return false;
        };
        let count = new.samples.len();
        // A runner that takes independent samples has already taken as many as it was asked for.
        let lacks_minimum = !samples_are_independent && count < self.config.samples;
        lacks_minimum || (is_unproven_regression(comparison) && count < self.config.max_samples)
    }
}

/// Whether the metric looks worse, but the samples so far do not prove it.
///
/// An unproven improvement gets no more samples. They could turn it red, although worse samples in
/// the first place would have ended green.
pub(super) fn is_unproven_regression(comparison: &Comparison) -> bool {
    let Some(base) = &comparison.base else {
        return false;
    };
    let Some(new) = &comparison.new else {
        return false;
    };
    comparison.verdict == MetricVerdict::Inconclusive
        && looks_worse(
            &base.samples,
            &new.samples,
            comparison.better,
            comparison.tolerance,
        )
}

/// Renames the cases that a test reported to the names that they have in a baseline.
fn with_full_case_names(test: &str, reported: Cases) -> Cases {
    let mut renamed = Cases::new();
    for (case, metrics) in reported {
        let full_name = case_name(test, &case);
        renamed.entry(full_name).or_default().extend(metrics);
    }
    renamed
}
