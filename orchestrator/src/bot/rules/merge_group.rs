//! The commits that GitHub's merge queue asks the bot to test.

use serde::{Deserialize, Serialize};

/// The start of each merge group's git reference. `BASE/pr-NUMBER-HASH` follows it.
pub const REFERENCE_PREFIX: &str = "refs/heads/gh-readonly-queue/";

/// A commit that the merge queue has made from the base branch and the queued pull requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MergeGroup {
    pub reference: String,
    pub commit: String,
    pub base_branch: String,
    /// The merge queue has dropped the group, so its run must stop.
    pub is_dropped: bool,
}

impl MergeGroup {
    /// Returns `None` unless the reference is named like a merge group's. Anybody who can push can
    /// create such a name, so this does not prove that the merge queue made the commit.
    pub fn from_reference(reference: &str, commit: &str) -> Option<Self> {
        let (base_branch, _) = reference.strip_prefix(REFERENCE_PREFIX)?.rsplit_once('/')?;
        Some(Self {
            reference: reference.to_owned(),
            commit: commit.to_owned(),
            base_branch: base_branch.to_owned(),
            is_dropped: false,
        })
    }

    /// Returns the number of the group's last pull request, which gets the reply.
    pub fn last_pr(&self) -> Option<u64> {
        let last_segment = self.reference.rsplit('/').next()?;
        let number = last_segment.strip_prefix("pr-")?.split('-').next()?;
        number.parse().ok()
    }
}
