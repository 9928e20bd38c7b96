//! Holds what can be known about a suite's files without importing them.

use std::collections::BTreeMap;

use super::entry_point::EntryPoint;
use super::outline::Outline;
use crate::error::Diagnostic;

/// The paths that have been read, each with its content.
pub type Sources = BTreeMap<SuitePath, PathContent>;

/// A file or folder in a suite.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SuitePath {
    pub suite: String,
    /// The path is relative to the suite's root.
    pub path: String,
}

impl SuitePath {
    pub fn new(suite: &str, path: &str) -> Self {
        Self {
            suite: suite.to_owned(),
            path: path.to_owned(),
        }
    }
}

/// The result of reading one path.
#[derive(Debug)]
pub enum PathContent {
    Missing {
        /// An existing path that the user probably meant.
        similar_path: Option<String>,
    },
    Folder,
    /// The file is unreadable or not Python. If it has tests, a plugin makes them.
    NotPython,
    /// The file is Python with a syntax error.
    Unparsable(Diagnostic),
    Python(PythonFile),
}

impl PathContent {
    pub fn is_file(&self) -> bool {
        !matches!(self, Self::Missing { .. } | Self::Folder)
    }
}

/// A Python file that parses.
#[derive(Debug)]
pub struct PythonFile {
    pub outline: Outline,
    /// This is `None` unless the file runs as a script.
    pub entry_point: Option<EntryPoint>,
    /// A `conftest.py` above the file makes or renames tests, so the outline may not show them all.
    pub conftest_makes_tests: bool,
}
