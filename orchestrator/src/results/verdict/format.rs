//! `report.json`. Later releases must read it: add fields with defaults, change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::plan::format::Settled;
use crate::results::journal::fault::Fault;
use crate::results::journal::record::{Attempt, Profile, Stop};
use crate::results::journal::span::Span;
use crate::results::perf::sampling::Benchmark;
use crate::runners::ending::{Ending, Property};
use crate::runners::test_id::TestId;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    /// Empty where the run ended before it had a plan.
    pub plan_id: String,
    pub selection_id: String,
    pub stage: String,
    pub commit: Option<String>,
    pub dirty: bool,
    pub verdict: Verdict,
    pub stopped: Option<Stop>,
    pub partial: bool,
    pub degraded: bool,
    pub degraded_reason: Option<String>,
    /// The outcomes that occur, with their counts.
    pub totals: BTreeMap<Outcome, usize>,
    pub faults: Vec<PartFault>,
    pub parts: Vec<PartRow>,
    pub leaks: Vec<Leak>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<PartProfile>,
    pub skipped_files: Vec<Settled>,
    /// Set where recorded durations were so far off that the parts may be uneven.
    pub drift: Option<Drift>,
    #[serde(default)]
    pub benchmarks: Vec<Benchmark>,
    /// What tests recorded about their whole suite.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
    pub tests: Vec<Row>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    #[default]
    Failed,
    MachineFault,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
    Flaky,
    Xfailed,
    Xpassed,
    Waived,
    Reused,
    TimedOut,
    Crashed,
    NotRun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: TestId,
    /// Where it really ran; none if it never started.
    pub part: Option<String>,
    pub outcome: Outcome,
    /// How often it started.
    pub attempts: u32,
    /// Of all its attempts together.
    pub duration_s: f64,
    pub reason: Option<String>,
    /// Each attempt, unless all of them passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Detail>,
    /// What its last attempt recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
}

/// One attempt. Its spans are of files in the folder of `part`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub part: String,
    pub ending: Ending,
    pub duration_s: f64,
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Span>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub server_logs: BTreeMap<String, Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartFault {
    #[serde(flatten)]
    pub fault: Fault,
    /// None for a fault of the whole run.
    pub part: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartRow {
    pub name: String,
    pub planned: usize,
    /// The tests that really started here.
    pub started: usize,
    pub estimate_s: f64,
    /// From its first work to its last; none where it left no journal.
    pub real_s: Option<f64>,
    pub host: Option<String>,
    /// Those of its journal.
    #[serde(default)]
    pub run_id: Option<String>,
    #[serde(default)]
    pub started_at: Option<String>,
}

/// Processes that outlived their worker or server, until ci-run ended them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    pub part: String,
    pub by: String,
    pub processes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartProfile {
    pub part: String,
    #[serde(flatten)]
    pub profile: Profile,
}

/// The tests whose time was far from its record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub tests: usize,
    pub recorded_s: f64,
    pub real_s: f64,
}

impl Outcome {
    pub fn is_red(self) -> bool {
        self.is_failure() || self == Self::NotRun
    }

    /// The test's own doing, unlike `NotRun`.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Crashed)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Flaky => "flaky",
            Self::Xfailed => "xfailed",
            Self::Xpassed => "xpassed",
            Self::Waived => "waived",
            Self::Reused => "reused",
            Self::TimedOut => "timed_out",
            Self::Crashed => "crashed",
            Self::NotRun => "not_run",
        }
    }
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Passed => Self::Passed,
            Ending::Skipped => Self::Skipped,
            Ending::Xfailed => Self::Xfailed,
            Ending::Xpassed => Self::Xpassed,
            Ending::Failed => Self::Failed,
            Ending::TimedOut => Self::TimedOut,
            Ending::Crashed => Self::Crashed,
            Ending::NotRun => Self::NotRun,
        }
    }
}

/// Fail-fast stopped it for a failure elsewhere.
pub fn is_bystander(stopped: Option<Stop>, totals: &BTreeMap<Outcome, usize>) -> bool {
    stopped == Some(Stop::FailFast) && !totals.keys().any(|outcome| outcome.is_failure())
}

impl Row {
    pub fn unstarted(id: TestId, outcome: Outcome, reason: Option<String>) -> Self {
        Self {
            id,
            part: None,
            outcome,
            attempts: 0,
            duration_s: 0.0,
            reason,
            details: Vec::new(),
            properties: Vec::new(),
        }
    }

    /// The attempt that gave a red test its outcome.
    pub fn deciding_attempt(&self) -> Option<&Detail> {
        let like = || {
            self.details
                .iter()
                .filter(|one| self.outcome.is_red() && self.outcome == one.ending.into())
        };
        like()
            .rfind(|one| one.reason == self.reason)
            .or(like().next_back())
    }
}

impl Detail {
    pub fn new(part: &str, attempt: &Attempt) -> Self {
        let Attempt {
            ending,
            duration_s,
            reason,
            output,
            server_logs,
            ..
        } = attempt.clone();
        Self {
            part: part.to_owned(),
            ending,
            duration_s,
            reason,
            output,
            server_logs,
        }
    }

    pub fn is_failure(&self) -> bool {
        Outcome::from(self.ending).is_failure()
    }
}
