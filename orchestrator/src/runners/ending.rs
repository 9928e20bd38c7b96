//! How one attempt at a test ended, as workers report it and journals record it.

use serde::{Deserialize, Serialize};

/// How one attempt ended, before retries and waivers are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Passed,
    Skipped,
    /// The test was expected to fail, and did.
    Xfailed,
    /// The test was expected to fail, but passed.
    Xpassed,
    Failed,
    TimedOut,
    Crashed,
    /// The test never started, or was interrupted because the run stopped.
    NotRun,
}

impl Ending {
    pub fn is_red(self) -> bool {
        matches!(
            self,
            Self::Failed | Self::TimedOut | Self::Crashed | Self::NotRun
        )
    }

    /// Whether the test ran and went wrong, as opposed to being red because it did not run.
    pub fn is_failure(self) -> bool {
        self.is_red() && self != Self::NotRun
    }
}

/// A name and a value that a test recorded for JUnit.
pub type Property = (String, String);
