//! What journals say about the sessions of a suite's runner, which are judged on all results together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::Scope;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::journal::record::Record;

/// What one suite's workers left for its controller.
#[derive(Clone, Debug, Default)]
pub struct Recorded {
    pub folders: Vec<PathBuf>,
    /// What in the project judges all results together, such as "coverage floor".
    pub gates: BTreeSet<String>,
}

/// By suite. One whose workers had no plugin or hook to listen to them is absent.
pub fn recorded<'j>(journals: impl IntoIterator<Item = &'j Journal>) -> BTreeMap<String, Recorded> {
    let mut suites = BTreeMap::<String, Recorded>::new();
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
            let recorded = suites.entry(suite.clone()).or_default();
            recorded.gates.extend(gates.iter().cloned());
            // Journals come from other machines, and must not point at this one's files.
            if Path::new(folder)
                .components()
                .all(|step| matches!(step, Component::Normal(_)))
            {
                recorded.folders.push(journal.folder.join(folder));
            }
        }
    }
    suites
}

/// The suites whose whole session the journal's own run has judged.
pub fn concluded_whole(journal: &Journal) -> impl Iterator<Item = &str> {
    journal.records().filter_map(|record| match record {
        Record::Concluded { suite, whole: true } => Some(suite.as_str()),
        _ => None,
    })
}

/// Whether a run of this scope runs every test that the stage, or the command line, selects.
pub fn is_whole(plan: &Plan, scope: Scope) -> bool {
    let has_all_parts = !matches!(scope, Scope::Part(_)) || plan.layout.parts.len() == 1;
    has_all_parts && plan.elsewhere.is_empty() && plan.reused.is_empty()
}

/// Such a fault of a part is about its share only, and gives way to a verdict on all results.
pub fn is_verdict_on_session(fault: &Fault) -> bool {
    [FaultCode::Session, FaultCode::Coverage].contains(&fault.code)
}

/// Whether the fault is a verdict on a session, or says that there could be none.
pub fn is_about_session(fault: &Fault) -> bool {
    is_verdict_on_session(fault) || fault.code == FaultCode::Controller
}
