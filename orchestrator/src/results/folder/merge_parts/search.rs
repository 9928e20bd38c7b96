//! Searches the folders that were given to `merge` for the journals of parts.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::copy::is_copy;
use super::paths::{is_in_place, is_same_folder, subfolders};
use crate::error::{OrMachineFault, Result};
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::journal::file::read_run;
use crate::results::run_folder::RunFolder;

/// The report of a run without a plan lists no tests, so it is smaller than this.
///
/// Larger reports are not read, because reading them all would double the time of a merge.
const SMALL_REPORT_BYTES: u64 = 1 << 20;

/// A folder that should have held a part, and does not.
pub struct MissingResults {
    /// The stage that the folder was for, if it holds a report that says so.
    pub stage: Option<String>,
    pub fault: Fault,
}

/// Finds the journals in these folders and one level below them, and the folders that lack theirs.
///
/// `out` is the folder that the merge writes to.
pub fn find_journals(
    folders: &[PathBuf],
    out: &Path,
) -> Result<(Vec<Journal>, Vec<MissingResults>)> {
    let mut journals = Vec::new();
    let mut missing = Vec::new();
    for folder in folders {
        if !folder.exists() {
            let message = format!(
                "{} holds no part: there is no such folder",
                folder.display()
            );
            missing.push(MissingResults::warning(message));
            continue;
        }
        let found = journals_under(folder, out)?;
        let failed_early = runs_without_plan_under(folder);
        if found.is_empty() && failed_early.is_empty() {
            missing.push(MissingResults::warning(format!(
                "{} holds no part",
                folder.display()
            )));
        }
        missing.extend(failed_early);
        journals.extend(found);
    }
    let mut journals = without_outdated_copies(journals, out);
    // Of two journals of one part, the first counts. A journal that already is in `out` goes
    // first, so that the merge does not overwrite it.
    journals.sort_by_cached_key(|journal| !is_in_place(journal, out));
    Ok((journals, missing))
}

impl MissingResults {
    fn warning(message: String) -> Self {
        Self {
            stage: None,
            fault: Fault::warning(FaultCode::NoResults, message),
        }
    }
}

/// The journals in `folder`, which is a part's folder, a run's folder, or a folder of those.
fn journals_under(folder: &Path, out: &Path) -> Result<Vec<Journal>> {
    let mut journals = read_run(folder)?;
    let is_part_folder = journals
        .first()
        .is_some_and(|journal| journal.folder == folder);
    if is_part_folder {
        return Ok(journals);
    }
    for subfolder in subfolders(folder).or_machine_fault(|| format!("read {}", folder.display()))? {
        let is_read = journals.iter().any(|journal| journal.folder == subfolder);
        if !is_read && !is_same_folder(&subfolder, out) {
            journals.extend(read_run(&subfolder)?);
        }
    }
    Ok(journals)
}

/// Drops each copy that an earlier merge made in `out`, if the part itself was found too.
fn without_outdated_copies(journals: Vec<Journal>, out: &Path) -> Vec<Journal> {
    let (copies, mut kept): (Vec<_>, Vec<_>) = journals
        .into_iter()
        .partition(|journal| is_copy(&journal.folder) && is_in_place(journal, out));
    for copy in copies {
        let has_part = kept
            .iter()
            .any(|journal| journal.begin.part == copy.begin.part);
        if !has_part {
            kept.push(copy);
        }
    }
    kept
}

/// The runs in `folder` and one level below it that ended before they had a plan.
fn runs_without_plan_under(folder: &Path) -> Vec<MissingResults> {
    let mut candidates = vec![folder.to_owned()];
    candidates.extend(subfolders(folder).unwrap_or_default());
    candidates
        .iter()
        .filter_map(|candidate| run_without_plan(candidate))
        .collect()
}

/// The few fields of a report that show whether its run had a plan, and why not.
#[derive(Deserialize)]
struct ReportOutline {
    plan_id: String,
    stage: String,
    faults: Vec<Fault>,
}

/// Describes the run in `folder`, if it ended during set-up and so has a report but no journal.
///
/// The fault is an error, so that no other run of the same part can stand in for the failed one.
fn run_without_plan(folder: &Path) -> Option<MissingResults> {
    let file = RunFolder(folder).report();
    if file.metadata().ok()?.len() >= SMALL_REPORT_BYTES {
        return None;
    }
    let bytes = fs::read(file).ok()?;
    let report: ReportOutline = serde_json::from_slice(&bytes).ok()?;
    if !report.plan_id.is_empty() {
        return None;
    }
    let message = format!(
        "{} holds no part; its report says: {}",
        folder.display(),
        report.faults.first()?.message
    );
    Some(MissingResults {
        stage: Some(report.stage),
        fault: Fault::error(FaultCode::NoResults, message),
    })
}
