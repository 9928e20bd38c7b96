//! `plan.json`. Later releases must open it: fields may be added, with defaults, but never changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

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
}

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
}

/// A waiver under which the test still runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", content = "reason", rename_all = "snake_case")]
pub enum Leniency {
    Xfail(Option<String>),
    Unstable(Option<String>),
}

/// Something whose outcome is known without running it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub id: String,
    pub reason: Option<String>,
}

impl Layout {
    /// Its id is a hash of the parts' tests.
    pub fn new(parts: Vec<Part>, lower_bound_s: f64, bound_by: Option<String>) -> Self {
        let id = hash(&parts.iter().map(|part| &part.tests).collect::<Vec<_>>());
        Self { version: VERSION, id, lower_bound_s: rounded(lower_bound_s), bound_by, parts }
    }
}

impl Part {
    pub fn new(index: usize, estimate_s: f64, tests: Vec<String>) -> Self {
        Self { name: part_name(index), estimate_s: rounded(estimate_s), tests }
    }
}

pub fn part_name(index: usize) -> String {
    format!("part{index}")
}

/// Seconds as our files hold them: to a tenth of a millisecond.
pub fn rounded(seconds: f64) -> f64 {
    (seconds * 1e4).round() / 1e4
}

pub fn hash(value: &impl Serialize) -> String {
    let mut hasher = Sha256::new();
    serde_json::to_writer(&mut hasher, value).expect("plain data has a JSON form");
    format!("{:x}", hasher.finalize())[..16].to_owned()
}
