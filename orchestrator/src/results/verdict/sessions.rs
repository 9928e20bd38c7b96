//! What journals say about a suite's session, such as pytest's.
//!
//! A session is judged on the results of all parts together, for example against a coverage floor.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::scope::Scope;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::journal::record::Record;
use crate::results::journal::span::stays_in_part_folder;

/// What the workers of one suite left for the suite's controller.
#[derive(Clone, Debug, Default)]
pub struct SuiteRecordings {
    /// The folders in which the workers left their runner's own reports.
    pub folders: Vec<PathBuf>,
    /// The project's checks that need all results together, such as "coverage floor".
    pub gates: BTreeSet<String>,
}

/// The recordings of each suite.
///
/// A suite is absent if it has no plugin or hook that wants its workers' reports.
pub fn recordings_by_suite<'j>(
    journals: impl IntoIterator<Item = &'j Journal>,
) -> BTreeMap<String, SuiteRecordings> {
    let mut by_suite = BTreeMap::<String, SuiteRecordings>::new();
    for journal in journals {
        for record in journal.records() {
            let Record::Recording {
                suite,
                folder,
                gates,
            } = record
            else {
                continue;
            };
            let recordings = by_suite.entry(suite.clone()).or_default();
            recordings.gates.extend(gates.iter().cloned());
            if stays_in_part_folder(folder) {
                recordings.folders.push(journal.folder.join(folder));
            }
        }
    }
    by_suite
}

/// The suites whose sessions this journal's run has already judged on the whole stage's results.
pub fn fully_concluded_suites(journal: &Journal) -> impl Iterator<Item = &str> {
    journal.records().filter_map(|record| match record {
        Record::Concluded { suite, whole: true } => Some(suite.as_str()),
        _ => None,
    })
}

/// Whether a run of this scope runs every test that the stage, or the command line, selects.
pub fn runs_all_selected_tests(plan: &Plan, scope: Scope) -> bool {
    let has_all_parts = !scope.is_single_part() || plan.partition.parts.len() == 1;
    has_all_parts && plan.in_other_splits.is_empty() && plan.reused.is_empty()
}

/// Whether the fault says that a session failed as a whole.
///
/// A part bases such a fault on its own results alone, so a verdict on all results replaces it.
pub fn is_verdict_on_session(fault: &Fault) -> bool {
    matches!(fault.code, FaultCode::Session | FaultCode::Coverage)
}

/// Whether the fault is a verdict on a session, or says that the session could not be judged.
pub fn is_about_session(fault: &Fault) -> bool {
    is_verdict_on_session(fault) || fault.code == FaultCode::Controller
}
