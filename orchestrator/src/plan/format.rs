//! The format of `plan.json`.
//!
//! Later releases must be able to read the file, so fields may be added with a default but never
//! changed. The plan's id is a hash of its JSON form, so the order of the fields matters too.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::affected::decision::Mode;
use super::planned::Amendment;
use super::requirement::{Requirement, share_within_ties};
use crate::error::{Error, Result};
use crate::host::hash::hash;
use crate::project::config::Config;
use crate::project::config::stage::Stage;
use crate::runners::test_id::TestId;

pub use super::planned::{FailureWaiver, PlannedTest};

/// The version of the format.
pub const VERSION: u32 = 1;

/// A division of tests into parts. `split` prints only this, and a stage's plan starts with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    pub version: u32,
    /// A hash of the contents, by which journals and reports refer to the plan.
    pub id: String,
    /// No division into this many parts has a longest part that is shorter than this.
    pub lower_bound_s: f64,
    /// The test that sets the lower bound, if a single one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound_by: Option<String>,
    pub parts: Vec<Part>,
}

/// One part of a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub estimate_s: f64,
    /// The ids of the tests, in the order in which they run.
    pub tests: Vec<String>,
}

/// The plan of a stage, or of one of its splits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    #[serde(flatten)]
    pub partition: Partition,
    pub stage: String,
    /// A hash of the test ids of all splits. Machines that collect the same tests agree on it.
    pub selection_id: String,
    /// Whether the plan has only some of the stage's tests: flags narrowed it, or it repeats a
    /// part.
    pub partial: bool,
    /// How to run each test of the parts, by id.
    pub tests: BTreeMap<String, PlannedTest>,
    /// The set-up times of files, classes and servers, in seconds. A part pays each time once if it
    /// has any test that needs it.
    pub setup: BTreeMap<String, f64>,
    /// The paths that each suite was collected from. An empty list means the runner's own default.
    pub suites: BTreeMap<String, Vec<String>>,
    /// The tests, entries and files that a `SKIP` waiver keeps from running.
    pub waived: Vec<KnownResult>,
    /// The tests whose earlier pass is reused. Each reason names the run in which the test passed.
    pub reused: Vec<KnownResult>,
    /// The entries that need a file whose import failed. part0 reports them as `failed`.
    pub unimportable: Vec<KnownResult>,
    /// The entries whose files all skipped themselves at import. part0 reports them as `skipped`.
    pub skipped: Vec<KnownResult>,
    /// The files that skipped themselves at import, so that the ids of their tests are unknown.
    pub skipped_files: Vec<KnownResult>,
    /// The messages of failed imports that have no row in this plan, because the first split
    /// reports them or because only the running machine has them. The tests were divided without
    /// those of the files, so each message becomes a fault that makes this run red.
    #[serde(default, rename = "doubts")]
    pub import_faults: Vec<String>,
    /// The ids of the tests that the stage's other splits have.
    #[serde(rename = "elsewhere")]
    pub in_other_splits: Vec<String>,
    /// The ids that have a recorded time but no longer exist. `--store-durations` drops them.
    #[serde(default, rename = "gone")]
    pub stale_durations: Vec<String>,
    /// For each suite, the files that the command line named, if any. No other file is imported.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub named_files: BTreeMap<String, Vec<String>>,
    /// Whether the plan has already been checked against the machine that runs it, as when a
    /// pipeline's job continues an earlier one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checked: bool,
    /// The commit at which `ci-run plan` made the plan. `merge` refuses parts of any other commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// With `durations: store`, where the estimates came from. The plan's id does not cover this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub durations: Option<DurationsSource>,
    /// Set by `--affected`. Whoever runs such a plan records what its tests use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affected: Option<Savings>,
}

/// The tests that `--affected` reuses, or in an audit would reuse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Savings {
    pub mode: Mode,
    pub tests: usize,
    /// How long those tests took when they passed.
    pub seconds: f64,
    pub gpu_seconds: f64,
    /// In an audit, their ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub would_reuse: Vec<String>,
}

/// The times in the store with which a plan was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DurationsSource {
    /// The snapshot's name, which `--durations-snapshot` takes.
    pub snapshot: String,
    /// The kind of GPU, or `cpu`, under which the run's own times are stored too.
    pub gpu: String,
}

/// A test, entry or file whose outcome is known without running anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownResult {
    pub id: String,
    pub reason: Option<String>,
}

impl KnownResult {
    pub fn new(id: &str, reason: Option<&str>) -> Self {
        Self {
            id: id.to_owned(),
            reason: reason.map(str::to_owned),
        }
    }
}

impl Plan {
    /// The plan of a stage that could not be collected. It has one empty part.
    pub fn without_tests(stage: &str) -> Self {
        let empty_part = Part::new(0, 0.0, Vec::new());
        Self {
            partition: Partition::new(vec![empty_part], 0.0, None),
            stage: stage.to_owned(),
            ..Self::default()
        }
    }

    /// Whether a file failed to import, so that the plan lacks its tests.
    pub fn has_import_errors(&self) -> bool {
        !self.unimportable.is_empty() || !self.import_faults.is_empty()
    }

    /// The tests whose result is known without running them.
    pub fn waived_or_reused(&self) -> impl Iterator<Item = &KnownResult> {
        self.waived.iter().chain(&self.reused)
    }

    /// The ids of the tests the plan accounts for: planned, in another split, waived or reused.
    pub fn accounted_ids(&self) -> impl Iterator<Item = &String> {
        let waived_or_reused = self.waived_or_reused().map(|test| &test.id);
        self.tests
            .keys()
            .chain(&self.in_other_splits)
            .chain(waived_or_reused)
    }

    /// Parses the id of one of the plan's tests. For any other text, such as an entry, the runner
    /// is guessed from the text.
    pub fn test_id(&self, text: &str) -> TestId {
        let naming = self.tests.get(text).and_then(|planned| planned.naming);
        TestId::restore(text, naming)
    }

    /// Works out from the project file which resources and servers each test needs.
    pub fn assign_requirements(&mut self, config: &Config, stage: &Stage) -> Result<()> {
        self.check_suites(config)?;
        let mut requirements = Vec::new();
        let mut ties = Vec::new();
        for (id, test) in &self.tests {
            requirements.push(Requirement::of(
                config,
                stage,
                &test.suite,
                id,
                test.isolation,
            ));
            ties.push(test.tie.as_deref());
        }
        share_within_ties(&mut requirements, &ties);

        // Most tests have equal requirements, so they share one copy to save memory.
        let mut shared_copies = HashMap::new();
        for (test, requirement) in self.tests.values_mut().zip(requirements) {
            let shared = shared_copies
                .entry(requirement)
                .or_insert_with_key(|requirement| Arc::new(requirement.clone()));
            test.requirement = Some(Arc::clone(shared));
        }
        Ok(())
    }

    /// Refuses a plan that has tests of a suite which the project file no longer has.
    pub fn check_suites(&self, config: &Config) -> Result<()> {
        for test in self.tests.values() {
            if !config.suites.contains_key(&test.suite) {
                return Err(Error::input(format!(
                    "the plan has tests of suite {}, which the project file lacks: plan again",
                    test.suite
                )));
            }
        }
        Ok(())
    }

    /// The requirement of one of the plan's tests, including those of the tests that it is tied to.
    pub fn requirement(&self, id: &str) -> &Requirement {
        let requirement = self.tests[id].requirement.as_deref();
        requirement.expect("requirements are assigned before a plan is run")
    }

    /// The first part that has tests, or part 0 if none has. This part runs the tests that the plan
    /// lacks, unless they belong with planned ones.
    pub fn first_busy_part(&self) -> usize {
        self.partition
            .parts
            .iter()
            .position(|part| !part.tests.is_empty())
            .unwrap_or(0)
    }

    /// Whether the part must run. Even a part without tests must, if it has to look for the tests
    /// of files that skipped themselves during planning.
    pub fn has_work(&self, part: usize) -> bool {
        if !self.partition.parts[part].tests.is_empty() {
            return true;
        }
        let may_find_tests = !self.checked && !self.skipped_files.is_empty();
        may_find_tests && part == self.first_busy_part()
    }

    /// Applies the amendment of one part.
    ///
    /// The plan keeps its id, because the parts' results still belong to the plan as it was given.
    pub fn amend(&mut self, part: usize, amendment: &Amendment) {
        let replaced: HashSet<_> = amendment.replaced.iter().collect();
        let ids_of_part = &mut self.partition.parts[part].tests;
        for id in ids_of_part.extract_if(.., |id| replaced.contains(id)) {
            self.tests.remove(&id);
        }
        for (id, test) in &amendment.added {
            let is_new = self.tests.insert(id.clone(), test.clone()).is_none();
            if is_new {
                ids_of_part.push(id.clone());
            }
        }
        self.suites.extend(amendment.suites.clone());
        self.skipped
            .retain(|entry| !amendment.unskipped.contains(&entry.id));
        self.skipped_files
            .retain(|file| !amendment.unskipped.contains(&file.id));
    }
}

impl Partition {
    /// The id of the new partition is a hash of the parts' tests.
    pub fn new(parts: Vec<Part>, lower_bound_s: f64, bound_by: Option<String>) -> Self {
        let ids_by_part: Vec<_> = parts.iter().map(|part| &part.tests).collect();
        Self {
            version: VERSION,
            id: hash(&ids_by_part),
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

/// Rounds seconds to the precision that stored files have: a tenth of a millisecond.
pub fn rounded(seconds: f64) -> f64 {
    (seconds * 1e4).round() / 1e4
}
