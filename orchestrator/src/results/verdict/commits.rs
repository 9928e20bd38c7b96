//! Checks that the parts of a run all tested the same code.

use std::collections::BTreeMap;

use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode};

const UNKNOWN_COMMIT: &str =
    "an unknown commit (git is missing there, or finds no repository that it trusts)";

/// The fault to report if some parts did not run the commit that their plan or pipeline is for.
pub fn unplanned_commit_fault(planned: &str, journals: &[Journal]) -> Option<Fault> {
    let mut mismatches = Vec::new();
    for journal in journals {
        if let Some(commit) = commit_of(journal)
            && commit != planned
        {
            mismatches.push(format!("{} ran {commit}", journal.begin.part));
        }
    }
    if mismatches.is_empty() {
        return None;
    }
    let message = format!(
        "the plan is for commit {planned}, but {}",
        mismatches.join("; ")
    );
    Some(Fault::error(FaultCode::MixedCommits, message))
}

/// The fault to report if the parts did not all run one commit.
pub fn different_commits_fault(journals: &[&Journal]) -> Option<Fault> {
    let mut parts_by_commit: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for journal in journals {
        if let Some(commit) = commit_of(journal) {
            let parts = parts_by_commit.entry(commit).or_default();
            parts.push(&journal.begin.part);
        }
    }
    if parts_by_commit.len() <= 1 {
        return None;
    }
    let groups: Vec<String> = parts_by_commit
        .iter()
        .map(|(commit, parts)| format!("{} at {commit}", parts.join(", ")))
        .collect();
    let message = format!("the parts ran different commits: {}", groups.join("; "));
    Some(Fault::error(FaultCode::MixedCommits, message))
}

/// The warning to report if the checkout was modified while some part ran.
pub fn checkout_changed_fault(journals: &[&Journal]) -> Option<Fault> {
    if !journals.iter().any(|journal| journal.checkout_changed()) {
        return None;
    }
    let message = "files of the checkout were written during the run, \
                   so these results are not its commit's";
    Some(Fault::warning(FaultCode::CheckoutChanged, message))
}

/// The fault to report if parts that have results ran with different uncommitted edits.
pub fn different_edits_fault(journals: &[&Journal]) -> Option<Fault> {
    let mut journals = journals.to_vec();
    journals.retain(|journal| journal.has_results());
    // One part's tests may have written the files that the next part found edited. That case has
    // its own warning.
    if journals.iter().any(|journal| journal.checkout_changed()) {
        return None;
    }
    let pair = journals
        .windows(2)
        .find(|pair| pair[0].begin.changes != pair[1].begin.changes)?;
    let message = format!(
        "{} and {} ran the same commit with different uncommitted edits",
        pair[0].begin.part, pair[1].begin.part
    );
    Some(Fault::error(FaultCode::MixedCommits, message))
}

/// The commit that a part's results belong to, as messages name it.
///
/// A part without results need not know its commit, so it gives `None` if it does not.
fn commit_of(journal: &Journal) -> Option<&str> {
    match &journal.begin.commit {
        Some(commit) => Some(commit),
        None if journal.has_results() => Some(UNKNOWN_COMMIT),
        None => None,
    }
}
