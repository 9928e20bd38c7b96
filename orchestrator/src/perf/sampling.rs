//! Gathers a benchmark's samples from its separate runs, until there are enough to judge.

use serde::{Deserialize, Serialize};

use super::compare::{Comparison, Verdict, compare};
use super::metrics::{Cases, Series, case_name, each, of_test};
use crate::input::config::Perf;
use crate::input::stage::When;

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
        so_far.runs += 1;
        for (case, metrics) in reported {
            for (metric, series) in metrics {
                let series = if separate { series } else { series.into_one_sample() };
                let all = so_far.cases.entry(case_name(test, &case)).or_default().entry(metric);
                all.or_insert(Series { samples: Vec::new(), ..series.clone() }).samples.extend(series.samples);
            }
        }
        let baseline = of_test(&self.baseline, test).map(|(case, metrics)| (case.clone(), metrics.clone())).collect();
        let comparisons = compare(&baseline, &so_far.cases, |metric| self.config.terms(test, metric, self.when))?;
        let count =
            each(&so_far.cases).map(|(.., series)| series.samples.len()).max().unwrap_or(usize::MAX).max(so_far.runs);
        let is_unclear = comparisons.iter().any(|one| one.verdict == Verdict::Inconclusive);
        let wants_more = !separate && count < self.config.samples || is_unclear && count < self.config.max_samples;
        let (test, hardware) = (test.to_owned(), self.hardware.clone());
        Ok((!wants_more).then_some(Benchmark { test, hardware, runs: so_far.runs, comparisons }))
    }
}

impl Benchmark {
    pub fn measured(&self) -> Cases {
        let mut cases = Cases::new();
        for Comparison { case, metric, better, unit, new, .. } in &self.comparisons {
            let series =
                new.as_ref().map(|new| Series { better: *better, unit: unit.clone(), samples: new.samples.clone() });
            cases.entry(case.clone()).or_default().extend(series.map(|series| (metric.clone(), series)));
        }
        cases.retain(|_, metrics| !metrics.is_empty());
        cases
    }

    /// Puts these samples in place of all that the baseline had of the test.
    pub fn accept_into(&self, baseline: &mut Cases) {
        let old: Vec<_> = of_test(baseline, &self.test).map(|(case, _)| case.clone()).collect();
        old.iter().for_each(|case| drop(baseline.remove(case)));
        baseline.extend(self.measured());
    }
}
