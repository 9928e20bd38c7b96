//! The order of comments and other events on GitHub.
//!
//! Commands take effect in the order in which they were written, which need not be the order in
//! which GitHub delivers them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// When a comment was written or a label was applied, by GitHub's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EventTime {
    /// Microseconds since the Unix epoch.
    pub microsecond: i64,
    /// The event's id. GitHub's times are whole seconds, so its increasing ids break ties.
    pub id: u64,
}

impl EventTime {
    /// Parses an RFC 3339 time. A time that cannot be parsed sorts before all real ones.
    pub fn new(time: &str, id: u64) -> Self {
        Self {
            microsecond: time.parse().map_or(0, Timestamp::as_microsecond),
            id,
        }
    }
}
