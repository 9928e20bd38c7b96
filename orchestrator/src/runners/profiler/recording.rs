//! The result of profiling one server during one test.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The files of a profile, and what went wrong with it, if anything did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    pub files: Vec<PathBuf>,
    /// Why the profile is missing, incomplete, or otherwise not what was asked for.
    #[serde(rename = "trouble")]
    pub problem: Option<String>,
}

impl Recording {
    /// A recording without files.
    pub fn failed(problem: String) -> Self {
        Self {
            files: Vec::new(),
            problem: Some(problem),
        }
    }
}
