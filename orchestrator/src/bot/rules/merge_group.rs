//! A commit that GitHub's merge queue has made of the base branch and the queued pull requests.

use serde::{Deserialize, Serialize};

use super::task::Request;

/// The references of all groups start with this, and go on with `BASE/pr-NUMBER-HASH`.
pub const REFERENCES: &str = "refs/heads/gh-readonly-queue/";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MergeGroup {
    pub reference: String,
    pub commit: String,
    pub base_branch: String,
    /// The queue has dropped the group, so its run is to stop.
    pub is_dropped: bool,
}

impl MergeGroup {
    pub fn at(reference: &str, commit: &str) -> Option<Self> {
        let (base_branch, _) = reference.strip_prefix(REFERENCES)?.rsplit_once('/')?;
        Some(Self {
            reference: reference.to_owned(),
            commit: commit.to_owned(),
            base_branch: base_branch.to_owned(),
            is_dropped: false,
        })
    }

    pub fn request(self) -> Request {
        let action = if self.is_dropped { "drop" } else { "test" };
        Request {
            key: format!("{action} {} {}", self.reference, self.commit),
            pr: self.last_pr().unwrap_or(Request::NO_PR),
            merge_group: Some(self),
            ..Request::default()
        }
    }

    /// The pull request that the group was made for, which gets the reply.
    fn last_pr(&self) -> Option<u64> {
        self.reference
            .rsplit('/')
            .next()?
            .strip_prefix("pr-")?
            .split('-')
            .next()?
            .parse()
            .ok()
    }
}
