//! The result of one test in one past run.

use serde::Serialize;

use crate::results::verdict::Outcome;

/// One test's result in one run. `ci-run history --json` prints these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PastResult {
    /// When the test's part started, in RFC 3339 format.
    pub started: String,
    pub stage: String,
    pub commit: Option<String>,
    pub dirty: bool,
    pub degraded: bool,
    /// The name of an [`Outcome`], as the database stores it.
    pub outcome: String,
    /// The mean duration of the test's attempts.
    pub duration_s: f64,
}

impl PastResult {
    pub(super) fn is_failure(&self) -> bool {
        self.has_outcome_in(&[Outcome::Failed, Outcome::TimedOut, Outcome::Crashed])
    }

    pub(super) fn is_pass(&self) -> bool {
        self.has_outcome_in(&[Outcome::Passed, Outcome::Flaky, Outcome::Xpassed])
    }

    pub(super) fn is_flaky(&self) -> bool {
        self.outcome == Outcome::Flaky.name()
    }

    fn has_outcome_in(&self, outcomes: &[Outcome]) -> bool {
        outcomes
            .iter()
            .any(|outcome| self.outcome == outcome.name())
    }
}
