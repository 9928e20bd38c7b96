//! Counts what a test's trials have shown.

use crate::host::text::counted;
use crate::run::triage::rules::failure::{Failure, Observation};

/// The trials of one test on one side, in one company.
pub struct Trials<'i>(pub Vec<&'i Observation>);

impl<'i> Trials<'i> {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn has_pass(&self) -> bool {
        self.0.contains(&&Observation::Passed)
    }

    pub fn failures(&self) -> Vec<&'i Failure> {
        self.0.iter().filter_map(|trial| trial.failure()).collect()
    }

    pub fn failures_like(&self, failure: &Failure) -> Vec<&'i Failure> {
        let mut failures = self.failures();
        failures.retain(|other| other.has_same_cause(failure));
        failures
    }

    /// The trial that shows that further ones are of no use.
    pub fn obstacle(&self) -> Option<&'i Observation> {
        let mut trials = self.0.iter().copied();
        trials.find(|trial| matches!(trial, Observation::Absent(_) | Observation::Unusable(_)))
    }

    pub fn rate(&self) -> String {
        format!(
            "{} of {}",
            self.failures().len(),
            counted(self.count(), "time")
        )
    }
}
