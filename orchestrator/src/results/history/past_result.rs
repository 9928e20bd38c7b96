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
    /// The machine that ran the test, if the result is recent enough to name it.
    pub host: Option<String>,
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

    /// Whether it failed under a waiver, or as its own marker expects.
    pub(super) fn is_excused_failure(&self) -> bool {
        self.outcome == Outcome::Xfailed.name()
    }

    /// Whether it passed, and was not expected to fail. An `UNSTABLE` waiver expects neither.
    pub(super) fn is_plain_pass(&self) -> bool {
        self.outcome == Outcome::Passed.name()
    }

    pub(super) fn has_clean_commit_of(&self, other: &Self) -> bool {
        self.commit.is_some() && self.commit == other.commit && !self.dirty && !other.dirty
    }

    fn has_outcome_in(&self, outcomes: &[Outcome]) -> bool {
        outcomes
            .iter()
            .any(|outcome| self.outcome == outcome.name())
    }
}
