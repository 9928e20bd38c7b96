//! Decides whether the results of some runs prove that a waiver is no longer needed.

use std::collections::HashMap;

use super::coverage::Covered;
use crate::project::config::Config;
use crate::project::lists::entry::Action;
use crate::project::lists::waivers::{Waiver, Waivers};
use crate::results::verdict::{Outcome, Report, ReportedTest};

/// The report of a run, and what the waivers file said at its commit.
pub struct Run {
    pub report: Report,
    /// `None` if the run is of the checkout's own commit. A commit that git lacks has no waivers.
    pub waivers_then: Option<Waivers>,
}

/// The results of the tests that were run, by the name of their stage and their id.
pub struct Results<'r>(HashMap<(&'r str, &'r str), Vec<(&'r Run, &'r ReportedTest)>>);

impl Run {
    /// A pass from before the waiver is from before the breakage too.
    fn is_older_than(&self, waiver: &Waiver) -> bool {
        let is_same = |old: &Waiver| old.name == waiver.name && old.scope == waiver.scope;
        let then = self.waivers_then.as_ref();
        then.is_some_and(|waivers| !waivers.all.iter().any(is_same))
    }

    fn why_no_proof(&self, waiver: &Waiver, test: &ReportedTest) -> Option<String> {
        // A report has details only of a test with an attempt that did not pass.
        if !matches!(test.outcome, Outcome::Passed | Outcome::Xpassed) || !test.details.is_empty() {
            return Some(format!("did not pass every time ({})", test.outcome.name()));
        }
        let mut faults = self
            .report
            .faults
            .iter()
            .filter(|listed| listed.fault.is_red());
        if let Some(listed) =
            faults.find(|listed| listed.part.is_none() || listed.part == test.part)
        {
            return Some(format!(
                "passed in a run with the fault {}",
                listed.fault.code
            ));
        }
        // Under these two, only `--run-waived` gives a plain pass, and such a run is partial.
        let was_not_waived = waiver.action != Action::Unstable
            && test.outcome == Outcome::Passed
            && !self.report.partial;
        (was_not_waived || self.is_older_than(waiver))
            .then(|| "passed in a run that did not have this waiver".to_owned())
    }
}

impl<'r> Results<'r> {
    pub fn of(config: &Config, runs: &'r [Run]) -> Self {
        let mut results: HashMap<_, Vec<_>> = HashMap::new();
        for run in runs {
            let stage = config.base_name(&run.report.stage);
            let were_run =
                |test: &&ReportedTest| !matches!(test.outcome, Outcome::Waived | Outcome::Reused);
            for test in run.report.tests.iter().filter(were_run) {
                results
                    .entry((stage, test.id.as_str()))
                    .or_default()
                    .push((run, test));
            }
        }
        Self(results)
    }

    pub fn have_any_of(&self, covered: &Covered) -> bool {
        pairs(covered).any(|pair| self.0.contains_key(&pair))
    }

    pub fn why_still_needed(&self, waiver: &Waiver, covered: &Covered) -> Option<String> {
        pairs(covered).find_map(|(stage, id)| {
            let problem = self.lack_of_proof(waiver, (stage, id))?;
            Some(format!("in {stage}, {id} {problem}"))
        })
    }

    fn lack_of_proof(&self, waiver: &Waiver, stage_and_id: (&str, &str)) -> Option<String> {
        let Some(results) = self.0.get(&stage_and_id) else {
            return Some("was not run".to_owned());
        };
        if let Some(problem) = results
            .iter()
            .find_map(|(run, test)| run.why_no_proof(waiver, test))
        {
            return Some(problem);
        }
        let on_real_gpus = results.iter().filter(|(run, _)| !run.report.degraded);
        match on_real_gpus.map(|(_, test)| test.attempts).sum() {
            0 => Some("passed only without its real GPUs".to_owned()),
            1 if waiver.action == Action::Unstable => {
                Some("passed only once: use --repeat".to_owned())
            }
            _ => None,
        }
    }
}

fn pairs(covered: &Covered) -> impl Iterator<Item = (&str, &str)> {
    covered
        .iter()
        .flat_map(|(stage, ids)| ids.iter().map(move |id| (stage.as_str(), id.as_str())))
}
