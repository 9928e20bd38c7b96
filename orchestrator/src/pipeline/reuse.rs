//! Which passes of earlier pipelines still hold. The record's format is stored: add fields with defaults, change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::journal::Journal;
use crate::journal::record::Severity;
use crate::verdict::{Outcome, Report, Verdict, sessions};

pub const VERSION: u32 = 1;

/// What one stage of one pipeline proved about a clean commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub version: u32,
    pub pipeline: String,
    pub configuration: String,
    pub degraded: bool,
    /// Each test, with the pipeline in which it really ran.
    pub passed: BTreeMap<String, String>,
    pub failed: Vec<String>,
}

const SOURCE: &str = "passed in pipeline ";

/// Faults that say why tests did not run, and cast no doubt on those that did.
const HARMLESS: [&str; 4] = ["lost-job", "global-timeout", "server-start", "import-error"];

/// Reusing the passes beside a fault such as an unclean exit would turn the stage green with nothing run.
pub fn proof(pipeline: &str, configuration: &str, report: &Report) -> Proof {
    let faults = report.faults.iter().filter(|listed| listed.fault.severity == Severity::Error);
    let doubted: Vec<_> = faults.filter(|one| !HARMLESS.contains(&&*one.fault.code)).map(|one| &one.part).collect();
    let mut proof = Proof {
        version: VERSION,
        pipeline: pipeline.to_owned(),
        configuration: configuration.to_owned(),
        degraded: report.degraded,
        ..Proof::default()
    };
    for row in &report.tests {
        let source = match row.outcome {
            Outcome::Reused => row.reason.as_deref().and_then(|reason| reason.strip_prefix(SOURCE)),
            Outcome::Passed | Outcome::Flaky | Outcome::Xpassed | Outcome::Xfailed => Some(pipeline),
            _ => None,
        };
        match source {
            Some(source) if !doubted.iter().any(|part| part.is_none() || **part == row.part) => {
                proof.passed.insert(row.id.clone(), source.to_owned());
            }
            _ if source.is_some() || row.outcome.is_failure() => proof.failed.push(row.id.clone()),
            _ => {}
        }
    }
    proof
}

impl Proof {
    /// Cancels its passes, and with them any earlier ones of the same tests.
    pub fn withdraw(&mut self) {
        self.failed.extend(std::mem::take(&mut self.passed).into_keys());
    }
}

/// Whether the passes of a stage may be reused, given the reports and journals of those of its splits that ran.
///
/// A run that reuses passes cannot judge the session as a whole, as by its coverage, nor see the tests that only
/// their machine had. So where either counts, a stage is reused only after all of it was green.
pub fn allows_reuse(reports: &[&Report], journals: &[&Journal], has_all_splits: bool) -> bool {
    let mut faults = reports.iter().flat_map(|report| &report.faults).map(|listed| &listed.fault);
    if faults.any(|fault| fault.severity == Severity::Error && sessions::is_about_session(fault)) {
        return false;
    }
    let has_gates = sessions::recorded(journals.iter().copied()).values().any(|recorded| !recorded.gates.is_empty());
    let has_own_tests = journals.iter().flat_map(|journal| journal.amendments()).any(|one| !one.added.is_empty());
    let is_green = has_all_splits && reports.iter().all(|report| report.verdict == Verdict::Passed && !report.partial);
    is_green || !has_gates && !has_own_tests
}

/// The reason to give for each reusable test. `proofs` are oldest first, and a later failure cancels a pass.
pub fn reusable(proofs: Vec<Proof>, configuration: &str, degraded: bool) -> BTreeMap<String, String> {
    let mut passes = BTreeMap::new();
    for proof in proofs.into_iter().filter(|proof| proof.configuration == configuration && proof.degraded == degraded) {
        passes.extend(proof.passed.into_iter().map(|(id, source)| (id, format!("{SOURCE}{source}"))));
        proof.failed.iter().for_each(|id| drop(passes.remove(id)));
    }
    passes
}
