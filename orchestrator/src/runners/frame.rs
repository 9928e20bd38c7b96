//! One call in the stack of a failed test.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A line of source that was running. Journals and reports store frames.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub file: String,
    pub line: u32,
    /// Empty if the stack does not name the function.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub function: String,
    /// The text of the line, by which it is known again after lines above it have moved.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub code: String,
}

/// `FILE:LINE in FUNCTION`, which editors and terminals take for a link.
impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)?;
        if !self.function.is_empty() {
            write!(formatter, " in {}", self.function)?;
        }
        Ok(())
    }
}
