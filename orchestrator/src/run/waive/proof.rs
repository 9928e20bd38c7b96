//! Decides whether the results of some runs prove that a waiver is no longer needed.

use std::collections::HashMap;

use super::coverage::Covered;
use crate::project::config::Config;
use crate::project::lists::entry::Action;
use crate::project::lists::waivers::Waiver;
use crate::results::verdict::{Outcome, Report, ReportedTest};

/// The results of the tests that were run, by the name of their stage and their id.
pub struct Results<'r>(HashMap<(&'r str, &'r str), Vec<(&'r Report, &'r ReportedTest)>>);

impl<'r> Results<'r> {
    pub fn of(config: &Config, reports: &'r [Report]) -> Self {
        let mut results: HashMap<_, Vec<_>> = HashMap::new();
        for report in reports {
            let stage = config.base_name(&report.stage);
            let were_run =
                |test: &&ReportedTest| !matches!(test.outcome, Outcome::Waived | Outcome::Reused);
            for test in report.tests.iter().filter(were_run) {
                results
                    .entry((stage, test.id.as_str()))
                    .or_default()
                    .push((report, test));
            }
        }
        Self(results)
    }

    pub fn have_any_of(&self, covered: &Covered) -> bool {
        pairs(covered).any(|pair| self.0.contains_key(&pair))
    }

    pub fn why_still_needed(&self, waiver: &Waiver, covered: &Covered) -> Option<String> {
        pairs(covered).find_map(|(stage, id)| {
            let problem = self.lack_of_proof(waiver.action, (stage, id))?;
            Some(format!("in {stage}, {id} {problem}"))
        })
    }

    fn lack_of_proof(&self, action: Action, stage_and_id: (&str, &str)) -> Option<String> {
        let Some(results) = self.0.get(&stage_and_id) else {
            return Some("was not run".to_owned());
        };
        let mut passes = 0;
        for (report, test) in results {
            // A report has details only of a test with an attempt that did not pass.
            if !matches!(test.outcome, Outcome::Passed | Outcome::Xpassed)
                || !test.details.is_empty()
            {
                return Some(format!("did not pass every time ({})", test.outcome.name()));
            }
            if !report.degraded {
                passes += test.attempts;
            }
        }
        match passes {
            0 => Some("passed only without its real GPUs".to_owned()),
            1 if action == Action::Unstable => Some("passed only once: use --repeat".to_owned()),
            _ => None,
        }
    }
}

fn pairs(covered: &Covered) -> impl Iterator<Item = (&str, &str)> {
    covered
        .iter()
        .flat_map(|(stage, ids)| ids.iter().map(move |id| (stage.as_str(), id.as_str())))
}
