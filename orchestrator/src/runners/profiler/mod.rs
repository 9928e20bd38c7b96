//! Profiles: what each kind of server is told, and which of the files that it writes are kept, and where.

pub mod recorder;
pub mod request;
#[cfg(test)]
mod tests;
pub mod traces;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    pub files: Vec<PathBuf>,
    /// Why it is not what was asked for.
    pub trouble: Option<String>,
}
