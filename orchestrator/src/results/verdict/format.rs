//! The contents of `report.json`.
//!
//! Later releases must be able to read this format. Add fields with defaults, and change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::plan::affected::decision::Mode;
use crate::plan::format::{KnownResult, Plan};
use crate::results::journal::fault::Fault;
use crate::results::journal::fault::FaultCode;
use crate::results::journal::record::Place;
use crate::results::journal::record::{Attempt, Profile, Stop};
use crate::results::journal::span::Span;
use crate::results::perf::rules::benchmark::Benchmark;
use crate::runners::ending::{Ending, Property};
use crate::runners::junit_case::{JunitCase, case_totals};
use crate::runners::test_id::TestId;

pub const VERSION: u32 = 1;

/// The results of one run or merge of a stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    /// The plan's id, or an empty string if the run ended before it had a plan.
    pub plan_id: String,
    pub selection_id: String,
    pub stage: String,
    pub commit: Option<String>,
    pub dirty: bool,
    pub verdict: Verdict,
    /// Why the run stopped early, if it did.
    pub stopped: Option<Stop>,
    pub partial: bool,
    pub degraded: bool,
    pub degraded_reason: Option<String>,
    /// The outcomes that occur, with their counts.
    pub totals: BTreeMap<Outcome, usize>,
    pub faults: Vec<PartFault>,
    pub parts: Vec<PartSummary>,
    pub leaks: Vec<Leak>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<PartProfile>,
    /// The files that skipped themselves at import, so that their tests have no ids.
    pub skipped_files: Vec<KnownResult>,
    /// Present if the recorded durations were so far off that the parts may be unbalanced.
    pub drift: Option<Drift>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slow_machines: Vec<SlowMachine>,
    /// Where the store has the results, if they are those of a shared run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_run: Option<SharedRunAddress>,
    /// Present if the plan was made with `--affected`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affected: Option<AffectedSummary>,
    #[serde(default)]
    pub benchmarks: Vec<Benchmark>,
    /// The JUnit properties that tests recorded for their whole suite.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
    pub tests: Vec<ReportedTest>,
}

impl Report {
    /// Whether the report speaks for the whole plan, and not for one part of several.
    pub fn has_all_parts_of(&self, plan: &Plan) -> bool {
        self.parts.len() == plan.partition.parts.len()
    }

    /// Whether a test failed, timed out or crashed.
    pub fn has_failed_test(&self) -> bool {
        self.totals.keys().any(|outcome| outcome.is_failure())
    }

    /// Counts the JUnit cases of all commands. Returns `None` if there are none.
    pub fn case_totals(&self) -> Option<String> {
        case_totals(self.tests.iter().flat_map(|test| &test.cases))
    }

    /// Whether the stage is shown as "stopped" instead of "failed". That is the case when fail-fast
    /// stopped it and nothing had gone wrong in the stage itself.
    pub fn is_shown_as_stopped(&self) -> bool {
        self.verdict == Verdict::Failed
            && stopped_for_failure_elsewhere(self.stopped, &self.totals, self.has_own_fault())
    }

    /// Whether the stage has a red fault that does not merely follow from its being stopped.
    pub fn has_own_fault(&self) -> bool {
        self.faults.iter().any(|PartFault { fault, .. }| {
            let follows_from_stop = matches!(
                fault.code,
                FaultCode::Cancelled | FaultCode::MissingPart | FaultCode::UnfinishedPart
            );
            fault.is_red() && !follows_from_stop
        })
    }
}

/// The result of a whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    #[default]
    Failed,
    MachineFault,
    Cancelled,
}

/// The final result of one test, after its retries and its waiver.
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

/// Everything that a report says about one test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportedTest {
    pub id: TestId,
    /// The part in which the test last started, which after a take-over is not the planned one.
    /// `None` if the test never started.
    pub part: Option<String>,
    pub outcome: Outcome,
    /// How many times the test started.
    pub attempts: u32,
    /// The total duration of all attempts.
    pub duration_s: f64,
    pub reason: Option<String>,
    /// The result of each attempt. The list is empty if all attempts passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<ReportedAttempt>,
    /// The JUnit properties that the last attempt recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
    /// The cases in a command's JUnit files, from the attempt that gave the test its outcome.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<JunitCase>,
}

/// The result of one attempt. Its spans refer to files in the folder of `part`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportedAttempt {
    pub part: String,
    pub ending: Ending,
    pub duration_s: f64,
    pub reason: Option<String>,
    /// What a failure says beyond `reason`: its whole message, or else the end of its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Box<Place>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Span>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub server_logs: BTreeMap<String, Span>,
}

/// A fault, with the part that it belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartFault {
    #[serde(flatten)]
    pub fault: Fault,
    /// The part's name, or `None` for a fault of the whole run.
    pub part: Option<String>,
}

/// How one part's run compares with its plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartSummary {
    pub name: String,
    /// How many tests the plan gave this part.
    pub planned: usize,
    /// How many tests really started in this part.
    pub started: usize,
    pub estimate_s: f64,
    /// The time from the part's first work to its last, or `None` if it left no journal.
    pub real_s: Option<f64>,
    pub host: Option<String>,
    /// The run id in the part's journal.
    #[serde(default)]
    pub run_id: Option<String>,
    /// The start time in the part's journal, in RFC 3339 format.
    #[serde(default)]
    pub started_at: Option<String>,
}

/// The tests that `--affected` reused, or in an audit would have reused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AffectedSummary {
    pub mode: Mode,
    pub tests: usize,
    /// How long those tests took when they passed.
    pub saved_s: f64,
    pub saved_gpu_s: f64,
    /// In an audit, the ids of those that have failed.
    pub escapes: Vec<String>,
}

/// The values of `--store`, `--pull-request` and `--run-id` that lead to a shared run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedRunAddress {
    pub store: String,
    pub pull_request: Option<String>,
    pub run_id: String,
}

/// Processes that outlived their worker or server, until ci-run killed them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    pub part: String,
    /// The worker or server that started the processes.
    pub by: String,
    pub processes: Vec<String>,
}

/// A profile, with the part whose folder holds its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartProfile {
    pub part: String,
    #[serde(flatten)]
    pub profile: Profile,
}

/// Totals over the tests whose real time was far from their recorded time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub tests: usize,
    pub recorded_s: f64,
    pub real_s: f64,
}

/// A machine on which tests took much longer than the pace of the run's other machines predicts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowMachine {
    pub host: String,
    /// The job's number, where the journals have several jobs.
    pub job: Option<usize>,
    pub parts: Vec<String>,
    /// How many tests the judgement rests on.
    pub tests: usize,
    /// How many times as long its median test took.
    pub factor: f64,
}

impl Outcome {
    pub fn is_red(self) -> bool {
        self.is_failure() || self == Self::NotRun
    }

    /// Whether the test itself went wrong. `NotRun` is red, but is not a failure.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Crashed)
    }

    /// The name under which reports and the history store this outcome.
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

    /// Whether reports list a test with this outcome by name, with its reason.
    pub fn needs_attention(self) -> bool {
        self.is_red() || self == Self::Flaky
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

/// Whether fail-fast stopped a stage that has no failure of its own.
pub fn stopped_for_failure_elsewhere(
    stopped: Option<Stop>,
    totals: &BTreeMap<Outcome, usize>,
    has_own_fault: bool,
) -> bool {
    let has_failed_test = totals.keys().any(|outcome| outcome.is_failure());
    stopped == Some(Stop::FailFast) && !has_failed_test && !has_own_fault
}

impl ReportedTest {
    /// The result of a test that has no attempt.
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
            cases: Vec::new(),
        }
    }

    /// The attempt that explains a red or flaky test. For a flaky one, that is its last failure.
    pub fn telling_attempt(&self) -> Option<&ReportedAttempt> {
        let last_failure = self.details.iter().rfind(|attempt| attempt.is_failure());
        self.deciding_attempt().or(last_failure)
    }

    /// Where the test failed, if that is known.
    pub fn place(&self) -> Option<&Place> {
        self.telling_attempt()?.place.as_deref()
    }

    /// The attempt that gave a red test its outcome.
    pub fn deciding_attempt(&self) -> Option<&ReportedAttempt> {
        if !self.outcome.is_red() {
            return None;
        }
        let with_same_outcome = || {
            self.details
                .iter()
                .filter(|attempt| Outcome::from(attempt.ending) == self.outcome)
        };
        with_same_outcome()
            .rfind(|attempt| attempt.reason == self.reason)
            .or_else(|| with_same_outcome().next_back())
    }
}

impl ReportedAttempt {
    pub fn new(part: &str, attempt: &Attempt) -> Self {
        Self {
            part: part.to_owned(),
            ending: attempt.ending,
            duration_s: attempt.duration_s,
            reason: attempt.reason.clone(),
            message: attempt.message.clone(),
            place: attempt.place.clone(),
            output: attempt.output.clone(),
            server_logs: attempt.server_logs.clone(),
        }
    }

    pub fn is_failure(&self) -> bool {
        Outcome::from(self.ending).is_failure()
    }
}
