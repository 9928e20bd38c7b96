//! A reference from a journal or a report to a piece of a log.

use serde::{Deserialize, Serialize};

/// Bytes of a log in the part's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub file: String,
    pub start: u64,
    pub end: u64,
}
