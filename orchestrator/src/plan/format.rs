//! `plan.json`. Later releases must open it: fields may be added, with defaults, but never changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::needs::{Requirement, share_within_ties};
use super::planned::Amendment;
use crate::error::{Error, Result};
use crate::host::hash::hash;
use crate::project::config::Config;
use crate::project::config::stage::Stage;
use crate::runners::test_id::TestId;

pub use super::planned::{Leniency, Planned};

pub const VERSION: u32 = 1;

/// Tests in parts: all that `split` prints, and the head of a stage's plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub version: u32,
    pub id: String,
    pub lower_bound_s: f64,
    /// The test that sets the lower bound, where a single one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound_by: Option<String>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub estimate_s: f64,
    pub tests: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    #[serde(flatten)]
    pub layout: Layout,
    pub stage: String,
    /// A hash of the ids of all splits, equal wherever collection agrees.
    pub selection_id: String,
    /// The command line narrowed the stage.
    pub partial: bool,
    /// How to run each test of the parts.
    pub tests: BTreeMap<String, Planned>,
    /// Seconds that a part pays once for each of these groups that it touches.
    pub setup: BTreeMap<String, f64>,
    /// The paths that each suite was collected from; none means the runner's own default.
    pub suites: BTreeMap<String, Vec<String>>,
    pub waived: Vec<Settled>,
    /// The reason names the run in which each one passed.
    pub reused: Vec<Settled>,
    /// Entries that need a file whose import failed. They are `failed`, and part0 reports them.
    pub unimportable: Vec<Settled>,
    /// Entries whose every file skipped itself at import. They are `skipped`, and part0 reports them.
    pub skipped: Vec<Settled>,
    /// Files that skipped themselves at import, so that their tests have no ids.
    pub skipped_files: Vec<Settled>,
    /// Failed imports that the first split reports. The cut was made without their tests, so this split is red too.
    #[serde(default)]
    pub doubts: Vec<String>,
    /// The tests of the stage's other splits.
    pub elsewhere: Vec<String>,
    /// Ids with a recorded time that no longer exist, for `--store-durations` to drop.
    #[serde(default)]
    pub gone: Vec<String>,
    /// The suites of which the command line names some files, each with those. No other file is imported.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub named_files: BTreeMap<String, Vec<String>>,
    /// It has been checked against the machine that runs it, as when a pipeline's job goes on from an earlier one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checked: bool,
    /// The commit at which `ci-run plan` made it. `merge` takes no parts of another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// Something whose outcome is known without running it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub id: String,
    pub reason: Option<String>,
}

impl Plan {
    /// The id of one of the plan's tests, with its parts. Any other text, such as an entry, is read by its look.
    pub fn test_id(&self, text: &str) -> TestId {
        let naming = self.tests.get(text).and_then(|planned| planned.naming);
        TestId::restore(text, naming)
    }

    /// Works out from the project file what each test needs, and which servers it uses.
    pub fn assign_requirements(&mut self, config: &Config, stage: &Stage) -> Result<()> {
        self.check_suites(config)?;
        let mut requirements = Vec::new();
        let mut ties = Vec::new();
        for (id, planned) in &self.tests {
            requirements.push(Requirement::of(
                config,
                stage,
                &planned.suite,
                id,
                planned.isolation,
            ));
            ties.push(planned.tie.as_deref());
        }
        share_within_ties(&mut requirements, &ties);

        // Most tests require the same, so they share one copy.
        let mut distinct = HashMap::new();
        for (planned, requirement) in self.tests.values_mut().zip(requirements) {
            let shared = distinct
                .entry(requirement)
                .or_insert_with_key(|new| Arc::new(new.clone()));
            planned.requirement = Some(Arc::clone(shared));
        }
        Ok(())
    }

    /// Refuses a plan that has tests of a suite which the project file no longer has.
    pub fn check_suites(&self, config: &Config) -> Result<()> {
        match self
            .tests
            .values()
            .find(|test| !config.suites.contains_key(&test.suite))
        {
            Some(test) => Err(Error::input(format!(
                "the plan has tests of suite {}, which the project file lacks: plan again",
                test.suite
            ))),
            None => Ok(()),
        }
    }

    /// What one of the plan's tests requires, together with the tests that it is tied to.
    pub fn requirement(&self, id: &str) -> &Requirement {
        let requirement = self.tests[id].requirement.as_deref();
        requirement.expect("requirements are assigned before a plan is run")
    }

    /// The part that takes the tests which only the running machine has, unless they belong with planned ones.
    pub fn first_busy_part(&self) -> usize {
        self.layout
            .parts
            .iter()
            .position(|part| !part.tests.is_empty())
            .unwrap_or(0)
    }

    /// A part with no test must run too, if it is to find those of the files that skipped themselves for the planner.
    pub fn has_work(&self, part: usize) -> bool {
        let may_find_tests = !self.checked && !self.skipped_files.is_empty();
        !self.layout.parts[part].tests.is_empty()
            || may_find_tests && part == self.first_busy_part()
    }

    /// It keeps its id, since its parts still prove the plan that they were given.
    pub fn amend(&mut self, part: usize, amendment: &Amendment) {
        let replaced: HashSet<_> = amendment.replaced.iter().collect();
        let tests = &mut self.layout.parts[part].tests;
        for id in tests.extract_if(.., |id| replaced.contains(id)) {
            self.tests.remove(&id);
        }
        for (id, planned) in &amendment.added {
            if self.tests.insert(id.clone(), planned.clone()).is_none() {
                tests.push(id.clone());
            }
        }
        self.suites.extend(amendment.suites.clone());
        self.skipped
            .retain(|one| !amendment.unskipped.contains(&one.id));
        self.skipped_files
            .retain(|one| !amendment.unskipped.contains(&one.id));
    }
}

impl Layout {
    /// Its id is a hash of the parts' tests.
    pub fn new(parts: Vec<Part>, lower_bound_s: f64, bound_by: Option<String>) -> Self {
        let id = hash(&parts.iter().map(|part| &part.tests).collect::<Vec<_>>());
        Self {
            version: VERSION,
            id,
            lower_bound_s: rounded(lower_bound_s),
            bound_by,
            parts,
        }
    }
}

impl Part {
    pub fn new(index: usize, estimate_s: f64, tests: Vec<String>) -> Self {
        Self {
            name: part_name(index),
            estimate_s: rounded(estimate_s),
            tests,
        }
    }
}

pub fn part_name(index: usize) -> String {
    format!("part{index}")
}

/// Seconds as our files hold them: to a tenth of a millisecond.
pub fn rounded(seconds: f64) -> f64 {
    (seconds * 1e4).round() / 1e4
}
