//! Finds the tests that are red in a stage's last run, and were not in the run before.

use std::collections::BTreeMap;

use serde::Serialize;

use super::analysis::by_stage;
use super::past_result::PastResult;

/// The newly red tests of one stage. `ci-run history --json` prints this.
#[derive(Debug, PartialEq, Serialize)]
pub struct NewlyRed {
    pub stage: String,
    pub tests: Vec<String>,
}

/// Takes in one test at a time.
#[derive(Default)]
pub struct NewlyRedTests {
    stages: BTreeMap<String, StageSoFar>,
}

#[derive(Default)]
struct StageSoFar {
    newest: PastResult,
    /// Some test has two results, or two have results of different runs. So there is an earlier run to compare with.
    has_earlier_run: bool,
    /// The tests whose last result is a failure and whose previous one is not, with the last.
    candidates: Vec<(String, PastResult)>,
}

impl NewlyRedTests {
    /// `results` must be oldest first.
    pub fn add(&mut self, id: &str, results: &[PastResult]) {
        for (name, of_stage) in by_stage(results) {
            let stage = self.stages.entry(name.to_owned()).or_default();
            let mut newest_first = of_stage.into_iter().rev();
            let last = newest_first.next().expect("a stage has a result");
            let previous = newest_first.next();
            let seen = &stage.newest;
            let is_other_code = last.commit != seen.commit || last.dirty != seen.dirty;
            let is_other_run =
                is_other_code || (last.commit.is_none() && last.started != seen.started);
            stage.has_earlier_run |= is_other_run && !seen.started.is_empty();
            if last.started > stage.newest.started {
                stage.newest = last.clone();
            }
            stage.has_earlier_run |= previous.is_some();
            let failed_before =
                previous.is_some_and(|result| result.is_failure() || result.is_excused_failure());
            if last.is_failure() && !failed_before {
                stage.candidates.push((id.to_owned(), last.clone()));
            }
        }
    }

    pub fn finish(self) -> Vec<NewlyRed> {
        let mut found = Vec::new();
        for (name, mut stage) in self.stages {
            // The parts and splits of one run share only their commit. A test whose last result is
            // of another commit has since been waived or removed.
            stage
                .candidates
                .retain(|(_, last)| last.commit == stage.newest.commit);
            let mut tests: Vec<_> = stage.candidates.into_iter().map(|(id, _)| id).collect();
            tests.sort();
            if stage.has_earlier_run && !tests.is_empty() {
                found.push(NewlyRed { stage: name, tests });
            }
        }
        found
    }
}
