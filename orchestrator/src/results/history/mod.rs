//! Past results, for people to read. No plan or verdict depends on them.

pub mod insight;
pub mod record;
pub mod store;

use serde::Serialize;

/// One test in one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Past {
    /// RFC 3339.
    pub started: String,
    pub stage: String,
    pub commit: Option<String>,
    pub dirty: bool,
    pub degraded: bool,
    pub outcome: String,
    /// Of one attempt.
    pub duration_s: f64,
}
