//! How a test is to be run. Plans hold this, and so do journals, for the tests that their plan lacked.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::needs::Requirement;
use crate::runners::test_id::Naming;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    pub suite: String,
    pub estimate_s: f64,
    /// The estimate comes from relatives, not from a record of this test.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guessed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub isolation: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<Leniency>,
    /// Its place in pytest's order. A worker never goes back to an earlier place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    /// Which of its function's cases it is, from 0, and of how many. That finds it if its id differs at each import.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<(u32, u32)>,
    /// Tests that must share a process have the same value: the id of the first of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tie: Option<String>,
    /// In the plan of a job that goes on from an earlier one: how many of its retries have been granted.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retries_used: u32,
    /// How to take the test's id apart. Stored only where the look of the id would mislead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub naming: Option<Naming>,
    /// Its GPUs, locks and servers. Never stored: they come from the project file of the machine that runs the test.
    /// `Plan::assign_requirements` sets this.
    #[serde(skip)]
    pub requirement: Option<Arc<Requirement>>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// A waiver under which the test still runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", content = "reason", rename_all = "snake_case")]
pub enum Leniency {
    Xfail(Option<String>),
    Unstable(Option<String>),
}

/// How a part's machine differs from the one that made the plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amendment {
    /// The tests that exist only here and that fall to this part, in collected order.
    pub added: Vec<(String, Planned)>,
    /// The part's planned cases that do not exist here, where their function has as many others.
    pub replaced: Vec<String>,
    /// The paths that the suites of the added tests were collected from.
    pub suites: BTreeMap<String, Vec<String>>,
    /// The entries and files that skipped themselves for the planner, and do not here.
    pub unskipped: Vec<String>,
    /// For each function with tests that the plan lacks, how many the stage selects here. `merge` checks the counts.
    pub counts: BTreeMap<String, usize>,
}
