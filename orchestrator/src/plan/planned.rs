//! The stored description of how to run one test, and of the changes that a part makes to its plan.
//!
//! Plans hold these descriptions. Journals hold them too, for the tests that their plan lacked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::requirement::Requirement;
use crate::runners::test_id::Naming;

/// How to run one test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlannedTest {
    pub suite: String,
    pub estimate_s: f64,
    /// Whether the estimate comes from similar tests, because this one has no recorded time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guessed: bool,
    /// The longest `TIMEOUT` of the entries that select the test, or else its command's `timeout`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<f64>,
    /// Whether the test, with its tie, must have a process to itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub isolation: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<FailureWaiver>,
    /// The test's index in pytest's collected order. A worker never goes back to a lower index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    /// The case identifies a test whose id differs at each import.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<Case>,
    /// The id of the first test of this test's tie. Tests with the same value must share a process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tie: Option<String>,
    /// The retries that the test has already been granted, if this job continues an earlier one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retries_used: u32,
    /// How to take the test's id apart. This is stored only if guessing from the id would go wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub naming: Option<Naming>,
    /// The test's GPUs, locks and servers, which `Plan::assign_requirements` sets. They are never
    /// stored, because they come from the project file on the machine that runs the test.
    #[serde(skip)]
    pub requirement: Option<Arc<Requirement>>,
}

impl PlannedTest {
    pub fn own_timeout(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.timeout_s?).ok()
    }
}

/// Which case of its function a test with parameters is. It is stored as `[number, count]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(u32, u32)", into = "(u32, u32)")]
pub struct Case {
    /// The number among the function's cases, from 0.
    pub number: u32,
    /// How many cases the function has.
    pub count: u32,
}

impl From<(u32, u32)> for Case {
    fn from((number, count): (u32, u32)) -> Self {
        Self { number, count }
    }
}

impl From<Case> for (u32, u32) {
    fn from(case: Case) -> Self {
        (case.number, case.count)
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// A waiver under which the test still runs but may fail. Each variant holds the waiver's reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", content = "reason", rename_all = "snake_case")]
pub enum FailureWaiver {
    Xfail(Option<String>),
    Unstable(Option<String>),
}

/// The changes that one part makes to the plan, because its machine collects other tests than the
/// machine that made the plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amendment {
    /// The tests that the plan lacks and that this part must run, by id and in collected order.
    pub added: Vec<(String, PlannedTest)>,
    /// The part's planned cases that do not exist on this machine, but whose function has at least
    /// as many new cases.
    pub replaced: Vec<String>,
    /// For the suite of each added test, the paths that it was collected from.
    pub suites: BTreeMap<String, Vec<String>>,
    /// The entries and files that skipped themselves during planning, but not on this machine.
    pub unskipped: Vec<String>,
    /// For each function with tests that the plan lacks, the number of its tests that the stage
    /// selects on this machine. `merge` checks these counts.
    pub counts: BTreeMap<String, usize>,
}
