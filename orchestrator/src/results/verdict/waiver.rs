//! What a waiver makes of one attempt. The verdict, the scheduler and the console all ask here.

use super::Outcome;
use crate::plan::format::Leniency;
use crate::results::journal::record::Attempt;
use crate::runners::ending::Ending;

/// A waiver covers a failure of the test itself: never a crash, a hang, a server's death, or a failure to start.
pub fn outcome_under(waiver: Option<&Leniency>, attempt: &Attempt, has_started: bool) -> Outcome {
    match (waiver, attempt.ending) {
        (Some(_), Ending::Failed) if has_started && !attempt.server_died => Outcome::Xfailed,
        (Some(Leniency::Xfail(_)), Ending::Passed) => Outcome::Xpassed,
        (_, ending) => ending.into(),
    }
}
