//! The results of one split, as a merge or a pipeline has gathered them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::verdict::{Report, sessions};

/// The results of one split of a stage, or of the whole stage if it has no splits.
pub struct SplitResults {
    pub plan: Plan,
    /// The journals that count towards the report.
    pub journals: Vec<Journal>,
    pub report: Report,
    /// The folder for the split's reports.
    pub out: PathBuf,
}

impl SplitResults {
    /// Whether the split's own runs have judged all its sessions, so that the results of other
    /// splits cannot change its verdict.
    pub fn is_judged_alone(&self) -> bool {
        let judged_suites: BTreeSet<_> = self
            .journals
            .iter()
            .flat_map(sessions::fully_concluded_suites)
            .collect();
        sessions::recordings_by_suite(&self.journals)
            .keys()
            .all(|suite| judged_suites.contains(suite.as_str()))
    }
}
