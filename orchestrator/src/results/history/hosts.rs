//! Finds the machines on which failures cluster.
//!
//! A broken commit fails wherever it runs, which says nothing of the machine. So only *stray*
//! failures count: those of a test that passed on a retry, or on another machine at the same commit
//! or the next time.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::analysis::by_stage;
use super::past_result::PastResult;

const MIN_FAILURES: usize = 3;
/// A machine is named if luck alone is this unlikely to give any machine as many stray failures.
const SIGNIFICANCE: f64 = 0.1;

/// A machine with too many stray failures. `ci-run history --json` prints this.
#[derive(Debug, PartialEq, Serialize)]
pub struct SuspectHost {
    pub host: String,
    pub failures: usize,
    pub results: usize,
    pub failures_elsewhere: usize,
    pub results_elsewhere: usize,
}

/// Takes in one test at a time.
#[derive(Default)]
pub struct Hosts {
    counts: BTreeMap<String, Counts>,
}

#[derive(Default)]
struct Counts {
    results: usize,
    failures: usize,
    /// The start times of the parts with failures that only a later commit has made good. A fix
    /// may explain those, however many they are, so each such part counts once.
    doubtful_parts: BTreeSet<String>,
}

impl Counts {
    fn stray_failures(&self) -> usize {
        self.failures + self.doubtful_parts.len()
    }
}

impl Hosts {
    /// `results` are those of one test, oldest first.
    pub fn add(&mut self, results: &[PastResult]) {
        for of_stage in by_stage(results).into_values() {
            // A test that only one machine has run cannot show a difference between machines.
            let hosts: BTreeSet<_> = of_stage
                .iter()
                .filter_map(|result| result.host.as_ref())
                .collect();
            if hosts.len() < 2 {
                continue;
            }
            for (index, result) in of_stage.iter().enumerate() {
                let Some(host) = &result.host else {
                    continue;
                };
                let counts = self.counts.entry(host.clone()).or_default();
                counts.results += 1;
                if result.is_flaky() {
                    counts.failures += 1;
                } else if result.is_failure() {
                    let is_elsewhere = |other: &&&PastResult| {
                        other.host.as_ref().is_some_and(|other| other != host)
                    };
                    let mut elsewhere = of_stage.iter().filter(is_elsewhere);
                    let next_elsewhere = of_stage[index..].iter().find(is_elsewhere);
                    if elsewhere.any(|other| other.is_pass() && other.has_clean_commit_of(result)) {
                        counts.failures += 1;
                    } else if next_elsewhere.is_some_and(|next| next.is_pass()) {
                        counts.doubtful_parts.insert(result.started.clone());
                    }
                }
            }
        }
    }

    pub fn finish(self) -> Vec<SuspectHost> {
        let all_results: usize = self.counts.values().map(|counts| counts.results).sum();
        let all_failures: usize = self.counts.values().map(Counts::stray_failures).sum();
        let mut suspects = Vec::new();
        for (host, counts) in &self.counts {
            let failures = counts.stray_failures();
            if failures < MIN_FAILURES {
                continue;
            }
            let share = counts.results as f64 / all_results as f64;
            let by_luck =
                Binomial::new(share, all_failures as u64).expect("a share is a probability");
            let chance = by_luck.sf(failures as u64 - 1);
            if chance * (self.counts.len() - 1) as f64 <= SIGNIFICANCE {
                suspects.push(SuspectHost {
                    host: host.clone(),
                    failures,
                    results: counts.results,
                    failures_elsewhere: all_failures - failures,
                    results_elsewhere: all_results - counts.results,
                });
            }
        }
        suspects
    }
}
