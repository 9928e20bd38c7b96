//! Which passes of earlier pipelines still hold. The record's format is stored: add fields with defaults, change none.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::results::journal::Journal;
use crate::results::journal::fault::{FaultCode, Severity};
use crate::results::pipeline::Pipeline;
use crate::results::verdict::{Detail, Outcome, Report, Row, Verdict, sessions};
use crate::runners::test_id::name_covers;

pub const VERSION: u32 = 1;

/// What one stage of one pipeline proved about a clean commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub version: u32,
    pub pipeline: String,
    /// When the pipeline began, in RFC 3339. A failure from then on cancels a pass.
    #[serde(default)]
    pub started: String,
    pub configuration: String,
    pub degraded: bool,
    /// Each test, with the pipeline in which it really ran.
    pub passed: BTreeMap<String, String>,
}

/// A test that failed at a commit, in a run of any kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub test: String,
    /// RFC 3339.
    pub at: String,
    /// It never started, so `test` may be the entry of a file that did not import, and stand for all its tests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unstarted: bool,
}

const SOURCE: &str = "passed in pipeline ";

/// Faults that say why tests did not run, and cast no doubt on those that did.
const HARMLESS: [FaultCode; 4] = [
    FaultCode::LostJob,
    FaultCode::GlobalTimeout,
    FaultCode::ServerStart,
    FaultCode::ImportError,
];

/// A report's tests, sorted by what they mean for reuse. One that skipped or did not run is in neither list.
pub struct Results<'r> {
    pub passed: Vec<&'r Row>,
    pub failed: Vec<&'r Row>,
}

impl<'r> Results<'r> {
    /// A pass beside a fault such as an unclean exit counts as failed: reusing it would hide the fault.
    pub fn of(report: &'r Report) -> Self {
        let errors = report
            .faults
            .iter()
            .filter(|listed| listed.fault.severity == Severity::Error);
        let doubts = errors.filter(|listed| !HARMLESS.contains(&listed.fault.code));
        // `None` is every part.
        let doubted_parts: Vec<_> = doubts
            .map(|listed| {
                listed
                    .part
                    .as_ref()
                    .filter(|_| !sessions::is_about_session(&listed.fault))
            })
            .collect();
        let mut results = Self {
            passed: Vec::new(),
            failed: Vec::new(),
        };
        for row in &report.tests {
            let is_doubted = doubted_parts
                .iter()
                .any(|part| part.is_none() || *part == row.part.as_ref());
            match row.outcome {
                Outcome::Skipped | Outcome::Waived | Outcome::NotRun => {}
                Outcome::Failed | Outcome::TimedOut | Outcome::Crashed => results.failed.push(row),
                // Only a waiver made it green, and the next run may not have that waiver.
                Outcome::Xfailed if row.details.iter().any(Detail::is_failure) => {
                    results.failed.push(row)
                }
                _ if is_doubted => results.failed.push(row),
                _ => results.passed.push(row),
            }
        }
        results
    }

    /// Counts the passes as failures, which cancels earlier passes of the same tests too.
    pub fn withdraw_passes(&mut self) {
        self.failed.append(&mut self.passed);
    }

    pub fn failures(&self, now: Timestamp) -> Vec<Failure> {
        let failure = |row: &&Row| Failure {
            test: row.id.to_string(),
            at: now.to_string(),
            unstarted: row.attempts == 0 && row.outcome.is_failure(),
        };
        self.failed.iter().map(failure).collect()
    }

    pub fn proof(&self, pipeline: &Pipeline, configuration: &str, degraded: bool) -> Proof {
        let with_source = |row: &&Row| {
            let source = match row.outcome {
                Outcome::Reused => row.reason.as_deref()?.strip_prefix(SOURCE)?,
                _ => &pipeline.id,
            };
            Some((row.id.to_string(), source.to_owned()))
        };
        Proof {
            version: VERSION,
            pipeline: pipeline.id.clone(),
            started: pipeline.started.clone(),
            configuration: configuration.to_owned(),
            degraded,
            passed: self.passed.iter().filter_map(with_source).collect(),
        }
    }
}

/// Whether the passes of a stage may be reused, given the reports and journals of those of its splits that ran.
///
/// A run that reuses passes cannot judge the session as a whole, as by its coverage, nor see the tests that only
/// their machine had. So where either counts, a stage is reused only after all of it was green.
pub fn allows_reuse(reports: &[&Report], journals: &[&Journal], has_all_splits: bool) -> bool {
    let mut faults = reports
        .iter()
        .flat_map(|report| &report.faults)
        .map(|listed| &listed.fault);
    if faults.any(|fault| fault.severity == Severity::Error && sessions::is_about_session(fault)) {
        return false;
    }
    let has_gates = sessions::recorded(journals.iter().copied())
        .values()
        .any(|recorded| !recorded.gates.is_empty());
    let has_own_tests = journals
        .iter()
        .flat_map(|journal| journal.amendments())
        .any(|one| !one.added.is_empty());
    let is_green = has_all_splits
        && reports
            .iter()
            .all(|report| report.verdict == Verdict::Passed && !report.partial);
    is_green || !has_gates && !has_own_tests
}

/// The reason to give for each reusable test. `proofs` are oldest first.
pub fn reusable(
    proofs: Vec<Proof>,
    failures: &[Failure],
    configuration: &str,
    degraded: bool,
) -> BTreeMap<String, String> {
    let mut last_failed = HashMap::<&str, Timestamp>::new();
    for failure in failures {
        let at = failure.at.parse().unwrap_or(Timestamp::MAX);
        let latest = last_failed.entry(&failure.test).or_insert(at);
        *latest = at.max(*latest);
    }
    let mut entries: Vec<_> = failures
        .iter()
        .filter(|one| one.unstarted)
        .map(|one| one.test.as_str())
        .collect();
    entries.sort_unstable();
    entries.dedup();

    let mut passes = BTreeMap::new();
    for proof in proofs
        .into_iter()
        .filter(|proof| proof.configuration == configuration && proof.degraded == degraded)
    {
        let started = proof.started.parse().unwrap_or(Timestamp::MIN);
        let has_failed_since = |name: &str| last_failed.get(name).is_some_and(|&at| at >= started);
        for (id, source) in proof.passed {
            if !has_failed_since(&id)
                && !entries
                    .iter()
                    .any(|entry| name_covers(entry, &id) && has_failed_since(entry))
            {
                passes.insert(id, format!("{SOURCE}{source}"));
            }
        }
    }
    passes
}
