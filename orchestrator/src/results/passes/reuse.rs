//! Decides which results of a run count as passes, and which earlier passes can be reused.
//!
//! Later releases read the stored records: add fields with defaults, and change none.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::results::journal::Journal;
use crate::results::journal::fault::{FaultCode, Severity};
use crate::results::pipeline::Pipeline;
use crate::results::verdict::{Outcome, Report, ReportedAttempt, ReportedTest, Verdict, sessions};
use crate::runners::test_id::name_covers;

/// The version of the format of [`StagePasses`].
pub const VERSION: u32 = 1;

/// Starts the id of a run or a merge, where that stands in place of a pipeline's id.
pub const RUN_PREFIX: &str = "run-";

/// Faults that explain why some tests did not run, and cast no doubt on the tests that did.
const HARMLESS_FAULTS: [FaultCode; 4] = [
    FaultCode::LostJob,
    FaultCode::GlobalTimeout,
    FaultCode::ServerStart,
    FaultCode::ImportError,
];

/// Maps the id of a test that passed to the id of the pipeline in which it really ran.
pub type Origins = BTreeMap<String, String>;

/// The tests that passed in one stage of one pipeline, at a clean commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StagePasses {
    pub version: u32,
    /// The id of the pipeline that stored this record.
    pub pipeline: String,
    /// When that pipeline began, in RFC 3339. A failure from then on cancels a pass.
    #[serde(default)]
    pub started: String,
    /// A hash of everything that the passes depend on, apart from the commit.
    pub configuration: String,
    pub degraded: bool,
    /// The tests that the pipeline ran, and those that it reused.
    pub passed: Origins,
}

/// A test that failed at a commit, in a run of any kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub test: String,
    /// When the failure was recorded, in RFC 3339.
    pub at: String,
    /// The test never started. Then `test` may be the entry of a file that failed to import,
    /// and then stands for all tests of that file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unstarted: bool,
}

/// What two runs of a commit must have in common for one to reuse the passes of the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Conditions<'c> {
    /// A hash of everything that a pass depends on, apart from the commit.
    pub configuration: &'c str,
    pub degraded: bool,
}

impl StagePasses {
    fn conditions(&self) -> Conditions<'_> {
        Conditions {
            configuration: &self.configuration,
            degraded: self.degraded,
        }
    }

    /// A record without a valid time counts as older than every failure.
    fn start_time(&self) -> Timestamp {
        self.started.parse().unwrap_or(Timestamp::MIN)
    }
}

/// A report's tests, sorted by what they mean for reuse. A test that was skipped, was waived or
/// did not run is in neither list.
pub struct PassesAndFailures<'r> {
    passed: Vec<&'r ReportedTest>,
    failed: Vec<&'r ReportedTest>,
}

impl<'r> PassesAndFailures<'r> {
    /// Sorts the report's tests. A pass in a part with a fault, such as an unclean exit, counts as
    /// a failure, because reusing it would hide the fault.
    pub fn of(report: &'r Report) -> Self {
        let suspect_parts = SuspectParts::of(report);
        let mut passed = Vec::new();
        let mut failed = Vec::new();
        for test in &report.tests {
            let has_failed = match test.outcome {
                Outcome::Skipped | Outcome::Waived | Outcome::NotRun => continue,
                Outcome::Failed | Outcome::TimedOut | Outcome::Crashed => true,
                // If an attempt failed, only a waiver made it green. The next run may lack that.
                Outcome::Xfailed => test.details.iter().any(ReportedAttempt::is_failure),
                _ => false,
            };
            if has_failed || suspect_parts.contain(test) {
                failed.push(test);
            } else {
                passed.push(test);
            }
        }
        Self { passed, failed }
    }

    pub fn passed(self) -> Vec<&'r ReportedTest> {
        self.passed
    }

    pub fn passed_ids(&self) -> Vec<&'r str> {
        self.passed.iter().map(|test| test.id.as_str()).collect()
    }

    /// Keeps the passes from being reused, and cancels earlier passes of the same tests too.
    pub fn count_passes_as_failures(&mut self) {
        self.failed.append(&mut self.passed);
    }

    /// The records to store for the failed tests.
    pub fn failures(&self, now: Timestamp) -> Vec<Failure> {
        let mut failures = Vec::new();
        for test in &self.failed {
            failures.push(Failure {
                test: test.id.to_string(),
                at: now.to_string(),
                unstarted: test.attempts == 0 && test.outcome.is_failure(),
            });
        }
        failures
    }

    /// The record to store for the passed tests. A reused test keeps its origin, and is left out if
    /// `reused_from` does not have that.
    pub fn passes(
        &self,
        pipeline: &Pipeline,
        conditions: Conditions,
        reused_from: &Origins,
    ) -> StagePasses {
        let mut passed = Origins::new();
        for test in &self.passed {
            let origin = if test.outcome == Outcome::Reused {
                reused_from.get(test.id.as_str())
            } else {
                Some(&pipeline.id)
            };
            if let Some(origin) = origin {
                passed.insert(test.id.to_string(), origin.clone());
            }
        }
        StagePasses {
            version: VERSION,
            pipeline: pipeline.id.clone(),
            started: pipeline.started.clone(),
            configuration: conditions.configuration.to_owned(),
            degraded: conditions.degraded,
            passed,
        }
    }
}

/// The parts of a run whose passes cannot be trusted, because of a fault.
enum SuspectParts<'r> {
    All,
    Named(Vec<&'r String>),
}

impl<'r> SuspectParts<'r> {
    fn of(report: &'r Report) -> Self {
        let mut names = Vec::new();
        for reported in &report.faults {
            let fault = &reported.fault;
            if fault.severity != Severity::Error || HARMLESS_FAULTS.contains(&fault.code) {
                continue;
            }
            // A fault of the session concerns all parts, whichever part's journal recorded it.
            match &reported.part {
                Some(part) if !sessions::is_about_session(fault) => names.push(part),
                _ => return Self::All,
            }
        }
        Self::Named(names)
    }

    fn contain(&self, test: &ReportedTest) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => test.part.as_ref().is_some_and(|part| names.contains(&part)),
        }
    }
}

/// Whether some reports cover a whole stage, or only some of its splits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StageExtent {
    /// The reports are those of all splits, and the sessions were judged over all of them.
    WholeStage,
    SomeSplits,
}

/// Whether the passes of a stage may be reused, given the reports and journals of its splits.
///
/// A run that reuses passes cannot apply a gate on the whole session, such as a coverage floor. Nor
/// does it see the tests that only the earlier run's machine collected. A stage that has either is
/// therefore reused only after all of it was green.
pub fn allows_reuse(reports: &[&Report], journals: &[&Journal], extent: StageExtent) -> bool {
    let has_session_error = reports
        .iter()
        .flat_map(|report| &report.faults)
        .map(|reported| &reported.fault)
        .any(|fault| fault.severity == Severity::Error && sessions::is_about_session(fault));
    if has_session_error {
        return false;
    }

    let has_gates = sessions::recordings_by_suite(journals.iter().copied())
        .values()
        .any(|suite| !suite.gates.is_empty());
    let has_unplanned_tests = journals
        .iter()
        .flat_map(|journal| journal.amendments())
        .any(|amendment| !amendment.added.is_empty());
    if !has_gates && !has_unplanned_tests {
        return true;
    }
    extent == StageExtent::WholeStage
        && reports
            .iter()
            .all(|report| report.verdict == Verdict::Passed && !report.partial)
}

/// The tests that passed under these conditions and have not failed since.
///
/// `stored` must be oldest first, so that the newest pass of a test gives its origin.
pub fn reusable(stored: Vec<StagePasses>, failures: &[Failure], conditions: Conditions) -> Origins {
    let failures = FailureIndex::new(failures);
    let mut origins = Origins::new();
    for passes in stored {
        if passes.conditions() != conditions {
            continue;
        }
        let started = passes.start_time();
        for (test, origin) in passes.passed {
            if !failures.has_failed_since(&test, started) {
                origins.insert(test, origin);
            }
        }
    }
    origins
}

/// The origins of the passes that `pipeline` can have reused, for when it is resumed.
///
/// Pipelines that began after it are ignored. Failures are ignored too: they decide whether a pass
/// can be reused, but do not change where it ran.
pub fn origins_known_to(
    pipeline: &Pipeline,
    mut stored: Vec<StagePasses>,
    conditions: Conditions,
) -> Origins {
    let started = pipeline.started.parse().unwrap_or(Timestamp::MAX);
    stored.retain(|passes| passes.start_time() <= started);
    reusable(stored, &[], conditions)
}

/// The reason that a plan and its reports give for each of these tests, if it is reused.
pub fn reasons(origins: &Origins) -> BTreeMap<String, String> {
    origins
        .iter()
        .map(|(test, origin)| (test.clone(), reason(origin)))
        .collect()
}

fn reason(origin: &str) -> String {
    if origin.starts_with(RUN_PREFIX) {
        format!("passed in {origin}")
    } else {
        format!("passed in pipeline {origin}")
    }
}

/// Failures, arranged for looking up many tests.
struct FailureIndex<'f> {
    /// When each test or entry last failed.
    last_failure: HashMap<&'f str, Timestamp>,
    /// The names that failed without starting, each of which may stand for many tests.
    unstarted_names: BTreeSet<&'f str>,
}

impl<'f> FailureIndex<'f> {
    fn new(failures: &'f [Failure]) -> Self {
        let mut last_failure = HashMap::new();
        let mut unstarted_names = BTreeSet::new();
        for failure in failures {
            // A failure without a valid time cancels every pass of its test.
            let time = failure.at.parse().unwrap_or(Timestamp::MAX);
            let latest = last_failure.entry(failure.test.as_str()).or_insert(time);
            *latest = time.max(*latest);
            if failure.unstarted {
                unstarted_names.insert(failure.test.as_str());
            }
        }
        Self {
            last_failure,
            unstarted_names,
        }
    }

    /// Whether the test, or an entry that covers it, failed at `since` or later.
    fn has_failed_since(&self, test: &str, since: Timestamp) -> bool {
        let is_recent = |name: &str| self.last_failure.get(name).is_some_and(|&at| at >= since);
        is_recent(test)
            || self
                .unstarted_names
                .iter()
                .any(|name| name_covers(name, test) && is_recent(name))
    }
}
