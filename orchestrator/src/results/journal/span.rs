//! References from a journal or a report to the files in a part's folder.

use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

/// A range of bytes in a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// The log's path, relative to the part's folder.
    pub file: String,
    pub start: u64,
    /// The offset just past the last byte.
    pub end: u64,
}

/// Whether a path from a journal is relative and never goes up a level.
///
/// Journals may come from other machines, and must not be able to point at this machine's files.
pub fn stays_in_part_folder(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|component| matches!(component, Component::Normal(_)))
}
