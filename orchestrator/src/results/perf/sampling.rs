//! Gathers a benchmark's samples from its separate runs, until there are enough to judge.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::compare::{Comparison, Verdict, compare};
use crate::project::config::Perf;
use crate::project::config::stage::When;
use crate::project::metrics::{Better, Cases, Series, case_name, each, joined, of_test};

/// What came of a benchmark. Part of `report.json` and of journals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Benchmark {
    pub test: String,
    /// The name of the baseline's GPU type, or of the CPU.
    pub hardware: String,
    /// How often the test ran for these samples.
    pub runs: usize,
    pub comparisons: Vec<Comparison>,
}

/// A benchmark's samples so far.
#[derive(Default)]
pub struct Samples {
    cases: Cases,
    runs: usize,
    /// The cases and metrics that have their verdict. The runs that a noisier metric asks for must not undo it.
    settled: BTreeSet<(String, String)>,
}

impl Samples {
    /// Samples of unlike things must not be judged as one.
    fn add(&mut self, reported: Cases, separate: bool) -> Result<(), String> {
        let (before, now) = (shape(&self.cases), shape(&reported));
        if let Some((case, metric, ..)) = before
            .symmetric_difference(&now)
            .next()
            .filter(|_| self.runs > 0)
        {
            return Err(format!(
                "{metric} of {case} was not reported in every run, or not in one unit and direction"
            ));
        }
        self.runs += 1;
        for (case, metrics) in reported {
            for (metric, series) in metrics {
                if self.settled.contains(&(case.clone(), metric.clone())) {
                    continue;
                }
                let series = if separate {
                    series
                } else {
                    series.into_one_sample()
                };
                let all = self.cases.entry(case.clone()).or_default().entry(metric);
                all.or_insert(Series {
                    samples: Vec::new(),
                    ..series.clone()
                })
                .samples
                .extend(series.samples);
            }
        }
        Ok(())
    }
}

fn shape(cases: &Cases) -> BTreeSet<(&String, &String, &String, bool)> {
    each(cases)
        .map(|(case, metric, series)| (case, metric, &series.unit, series.better == Better::Lower))
        .collect()
}

pub struct Gate<'g> {
    pub config: &'g Perf,
    pub when: When,
    pub hardware: String,
    pub baseline: Cases,
}

impl Gate<'_> {
    pub fn has_baseline(&self, test: &str) -> bool {
        of_test(&self.baseline, test).next().is_some()
    }

    /// Takes in one run, and returns None if another is wanted. `separate` says that its samples come from a process each.
    pub fn weigh(
        &self,
        test: &str,
        so_far: &mut Samples,
        reported: Cases,
        separate: bool,
    ) -> Result<Option<Benchmark>, String> {
        let named = reported
            .into_iter()
            .map(|(case, metrics)| Cases::from([(case_name(test, &case), metrics)]));
        so_far.add(named.fold(Cases::new(), joined), separate)?;
        let benchmark = self.judge(test, so_far)?;
        let wants_more = |one: &Comparison| {
            let count = one.new.as_ref().map_or(usize::MAX, |new| new.samples.len());
            !separate && count < self.config.samples
                || one.is_unproven_regression() && count < self.config.max_samples
        };
        let settled = benchmark.comparisons.iter().filter(|one| !wants_more(one));
        so_far.settled = settled
            .map(|one| (one.case.clone(), one.metric.clone()))
            .collect();
        Ok((so_far.settled.len() == benchmark.comparisons.len()).then_some(benchmark))
    }

    /// Judges the samples that there are, however few.
    pub fn judge(&self, test: &str, so_far: &Samples) -> Result<Benchmark, String> {
        let baseline = of_test(&self.baseline, test)
            .map(|(case, metrics)| (case.clone(), metrics.clone()))
            .collect();
        let comparisons = compare(&baseline, &so_far.cases, |metric| {
            self.config.terms(test, metric, self.when)
        })
        .map_err(|cause| format!("{cause}: if that is meant, remove it from the baseline"))?;
        Ok(Benchmark {
            test: test.to_owned(),
            hardware: self.hardware.clone(),
            runs: so_far.runs,
            comparisons,
        })
    }
}

impl Benchmark {
    /// No metric has regressed, gone missing or stayed in doubt.
    pub fn is_clear(&self) -> bool {
        self.comparisons
            .iter()
            .all(|one| !one.is_bad() && one.verdict != Verdict::Inconclusive)
    }

    /// Why the test fails, if it does.
    pub fn failure(&self) -> Option<String> {
        let worst = self.comparisons.iter().find(|one| one.is_red())?;
        let case = worst
            .case
            .strip_prefix(&self.test)
            .unwrap_or(&worst.case)
            .trim_start_matches([' ', '/']);
        Some(format!(
            "REGRESSION DETECTED: {}",
            format!("{case} {worst}").trim()
        ))
    }

    pub fn measured(&self) -> Cases {
        let mut cases = Cases::new();
        for Comparison {
            case,
            metric,
            better,
            unit,
            new,
            ..
        } in &self.comparisons
        {
            let series = new.as_ref().map(|new| Series {
                better: *better,
                unit: unit.clone(),
                samples: new.samples.clone(),
            });
            cases
                .entry(case.clone())
                .or_default()
                .extend(series.map(|series| (metric.clone(), series)));
        }
        cases.retain(|_, metrics| !metrics.is_empty());
        cases
    }

    /// Puts these samples in place of all that the baseline had of the test. Returns the metrics that are gone with that.
    pub fn accept_into(&self, baseline: &mut Cases) -> Vec<String> {
        let measured = self.measured();
        let old: Vec<_> = of_test(baseline, &self.test)
            .map(|(case, _)| case.clone())
            .collect();
        let old: Cases = old
            .iter()
            .filter_map(|case| baseline.remove_entry(case))
            .collect();
        let gone = each(&old).filter(|(case, metric, _)| {
            !measured
                .get(*case)
                .is_some_and(|new| new.contains_key(*metric))
        });
        let gone = gone
            .map(|(case, metric, _)| format!("{metric} of {case}"))
            .collect();
        baseline.extend(measured);
        gone
    }
}
