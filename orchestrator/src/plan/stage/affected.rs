//! The planner's part in `--affected`: it names the tests in question, and applies the decision.

use std::collections::HashMap;

use super::planner::Planner;
use crate::error::Diagnostic;
use crate::plan::affected::decision::{Candidate, Mode, Suspicion};
use crate::plan::costs::Costs;
use crate::plan::format::{Plan, Savings, rounded};
use crate::plan::select::selection::SelectedIndex;
use crate::project::lists::entry::Action;

impl Planner<'_> {
    /// The tests that the plan would run without `--affected`.
    pub fn candidates(&self) -> Result<Vec<Candidate<'_>>, Diagnostic> {
        let costs = self.costs();
        let waivers = self.waivers.for_stage(self.stage);
        let splits = self.divide_among_splits(&costs)?;
        let mut candidates = Vec::new();
        for test in self.narrow(&splits.this_split, &costs)? {
            let id = self.id(test).as_str();
            let action = self.selection.tests[test]
                .waiver(&waivers)
                .map(|waiver| waiver.action);
            if action == Some(Action::Skip) || self.reusable.contains_key(id) {
                continue;
            }
            let mut patterns = self.catalog.config.always_run.iter();
            let must_run = if action.is_some() {
                Some("it is waived")
            } else if patterns.any(|pattern| pattern.matches(id)) {
                Some("`always_run` names it")
            } else {
                None
            };
            candidates.push(Candidate {
                id,
                tie: costs.ties[test].map(|tie| tie.index()),
                timeout_s: self.own_timeout_s(test),
                must_run,
            });
        }
        Ok(candidates)
    }

    /// Why the test need not run again, if it need not.
    pub(super) fn reason_for_reuse(&self, id: &str) -> Option<String> {
        let decision = self
            .affected
            .filter(|decision| decision.mode == Mode::Reuse);
        let by_records = || Some(decision?.pass_of(id)?.reason());
        self.reusable.get(id).cloned().or_else(by_records)
    }

    /// What the decision saves among these tests, or in an audit would save.
    pub(super) fn savings(
        &self,
        tests: &[SelectedIndex],
        costs: &Costs,
        plan: &Plan,
    ) -> Option<Savings> {
        let decision = self.affected?;
        let mut savings = Savings {
            mode: decision.mode,
            ..Savings::default()
        };
        for &test in tests {
            let id = self.id(test).as_str();
            let Some(pass) = decision.pass_of(id) else {
                continue;
            };
            if decision.mode == Mode::Audit {
                savings.would_reuse.push(id.to_owned());
            } else if plan.tests.contains_key(id) {
                continue;
            }
            savings.tests += 1;
            savings.seconds += pass.seconds;
            savings.gpu_seconds += pass.seconds * f64::from(costs.resources(test).gpus);
        }
        savings.seconds = rounded(savings.seconds);
        savings.gpu_seconds = rounded(savings.gpu_seconds);
        Some(savings)
    }

    /// How likely each file of a part is to have a failure. Files move whole, since their tests
    /// share set-up and may rely on each other. Being near a change counts only for the quicker half.
    pub(super) fn suspicion_by_file(
        &self,
        tests: &[SelectedIndex],
        costs: &Costs,
    ) -> HashMap<&str, Suspicion> {
        let Some(decision) = self.affected else {
            return HashMap::new();
        };
        let mut files: HashMap<&str, (Suspicion, f64)> = HashMap::new();
        for &test in tests {
            let id = self.id(test);
            let (suspicion, seconds) = files.entry(id.file()).or_insert((Suspicion::Other, 0.0));
            *suspicion = decision.suspicion_of(id.as_str()).min(*suspicion);
            *seconds += costs.estimates[test].seconds;
        }
        let mut times: Vec<f64> = files.values().map(|&(_, seconds)| seconds).collect();
        times.sort_by(f64::total_cmp);
        let median = times
            .get(times.len().saturating_sub(1) / 2)
            .copied()
            .unwrap_or_default();
        let ranked = files
            .into_iter()
            .map(|(file, (suspicion, seconds))| match suspicion {
                Suspicion::NearChange if seconds > median => (file, Suspicion::Other),
                _ => (file, suspicion),
            });
        ranked.collect()
    }
}
