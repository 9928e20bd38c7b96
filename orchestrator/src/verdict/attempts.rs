//! One test's outcome, from its attempts and its waiver.

use std::borrow::Cow;

use super::{Detail, Outcome, Row};
use crate::journal::record::{Attempt, Begin, Ending};
use crate::plan::format::{Leniency, rounded};

/// An attempt, and the journal that it stands in.
pub struct Try<'a> {
    pub begin: &'a Begin,
    pub at: f64,
    pub started: bool,
    pub attempt: Cow<'a, Attempt>,
}

type Decision = (Outcome, Option<String>);

/// `tries` are oldest first, and never empty.
pub fn row(id: &str, tries: &[Try], waiver: Option<&Leniency>) -> Row {
    let attempts: Vec<&Attempt> = tries.iter().map(|one| &*one.attempt).collect();
    let decision = match tries[0].begin.settings.repeat {
        Some(times) => repeated(&attempts, times as usize, waiver.is_some()),
        None => retried(&attempts),
    };
    // A test whose file did not import has failed without running, which no waiver expects.
    let failed_unstarted = tries.iter().any(|one| !one.started && is_failure(&one.attempt));
    let (outcome, reason) = excused(decision, waiver.filter(|_| !failed_unstarted));
    let plain = attempts.iter().all(|attempt| attempt.ending == Ending::Passed);
    Row {
        id: id.to_owned(),
        part: tries.iter().rfind(|one| one.started).map(|one| one.begin.part.clone()),
        outcome,
        attempts: tries.iter().filter(|one| one.started).count() as u32,
        duration_s: rounded(attempts.iter().map(|attempt| attempt.duration_s).sum()),
        reason,
        properties: attempts[attempts.len() - 1].properties.clone(),
        details: if plain {
            Vec::new()
        } else {
            tries.iter().map(|one| Detail::new(&one.begin.part, &one.attempt)).collect()
        },
    }
}

/// Only a pass makes up for a failure.
fn retried(attempts: &[&Attempt]) -> Decision {
    let last = attempts[attempts.len() - 1];
    match (attempts.iter().rfind(|attempt| is_failure(attempt)), last.ending) {
        (None, _) if last.provisional => (Outcome::NotRun, Some("the run ended before its last sample".into())),
        (Some(failure), Ending::Passed | Ending::Xpassed) if !last.provisional => {
            (Outcome::Flaky, failure.reason.clone())
        }
        (Some(failure), _) => as_it_ended(failure),
        (None, _) => as_it_ended(last),
    }
}

fn repeated(attempts: &[&Attempt], times: usize, waived: bool) -> Decision {
    let first = |wanted: &dyn Fn(&Attempt) -> bool| attempts.iter().copied().find(|attempt| wanted(attempt));
    if let Some(failure) = first(&|attempt| is_failure(attempt) && !(waived && attempt.ending == Ending::Failed)) {
        return as_it_ended(failure);
    }
    let ended = attempts.iter().filter(|attempt| attempt.ending != Ending::NotRun).count();
    if ended < times {
        let why = first(&|attempt| attempt.ending == Ending::NotRun).and_then(|attempt| attempt.reason.as_ref());
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        return (Outcome::NotRun, Some(format!("it ran {ended} of {times} times{why}")));
    }
    let telling = first(&is_failure).or(first(&|attempt| !matches!(attempt.ending, Ending::Skipped | Ending::NotRun)));
    as_it_ended(telling.unwrap_or(attempts[attempts.len() - 1]))
}

/// A waiver covers a failed assertion, never a crash or a hang.
fn excused((outcome, reason): Decision, waiver: Option<&Leniency>) -> Decision {
    match (waiver, outcome) {
        (Some(Leniency::Xfail(why) | Leniency::Unstable(why)), Outcome::Failed) => {
            (Outcome::Xfailed, why.clone().or(reason))
        }
        (Some(Leniency::Xfail(why)), Outcome::Passed | Outcome::Flaky) => (Outcome::Xpassed, why.clone()),
        _ => (outcome, reason),
    }
}

fn as_it_ended(attempt: &Attempt) -> Decision {
    (attempt.ending.into(), attempt.reason.clone())
}

fn is_failure(attempt: &Attempt) -> bool {
    Outcome::from(attempt.ending).is_failure()
}
