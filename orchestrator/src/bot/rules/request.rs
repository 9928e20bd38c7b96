//! What a comment or the merge queue has asked of the bot, before any check.

use serde::{Deserialize, Serialize};

use super::event_time::EventTime;
use super::merge_group::MergeGroup;

/// A command or a merge group. The queue stores it as JSON, as part of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The key is the same for each delivery of one event, and the queue accepts a key only once.
    /// For a comment on GitHub it is the comment's id.
    pub key: String,
    /// The number of the pull request.
    pub pr: u64,
    /// The commenter's login.
    pub author: String,
    /// The command line, starting with `/bot`.
    pub line: String,
    /// An RFC 3339 time, by GitHub's clock.
    #[serde(rename = "at")]
    pub written_at: String,
    /// Set if the request comes from the merge queue. It then has no author, line or time.
    #[serde(default)]
    pub merge_group: Option<MergeGroup>,
}

impl Request {
    /// The `pr` of a merge group whose branch names no pull request. Such a group gets statuses,
    /// but no reply.
    pub const NO_PR: u64 = 0;

    pub fn for_merge_group(group: MergeGroup) -> Self {
        let action = if group.is_dropped { "drop" } else { "test" };
        Self {
            key: format!("{action} {} {}", group.reference, group.commit),
            pr: group.last_pr().unwrap_or(Self::NO_PR),
            merge_group: Some(group),
            ..Self::default()
        }
    }

    /// Returns `None` unless the request is a comment on GitHub.
    pub fn comment_id(&self) -> Option<u64> {
        self.key.parse().ok()
    }

    /// Returns the request's position among those with the same subject.
    pub fn time(&self) -> EventTime {
        match &self.merge_group {
            // A merge group's requests carry no time, but the drop always comes last.
            Some(group) => EventTime {
                microsecond: 0,
                id: group.is_dropped.into(),
            },
            None => EventTime::new(&self.written_at, self.comment_id().unwrap_or(0)),
        }
    }

    /// Whether both requests concern the same pull request, or the same merge group. A pull request
    /// and each of its merge groups have separate histories, so they never stop each other's runs.
    pub fn has_same_subject(&self, other: &Self) -> bool {
        self.pr == other.pr && self.group_commit() == other.group_commit()
    }

    fn group_commit(&self) -> Option<&str> {
        let group = self.merge_group.as_ref()?;
        Some(&group.commit)
    }
}
