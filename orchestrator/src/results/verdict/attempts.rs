//! One test's outcome, from its attempts and its waiver.

use std::borrow::Cow;

use super::{Detail, Outcome, Row, outcome_under};
use crate::plan::format::{Leniency, rounded};
use crate::results::journal::record::{Attempt, Begin};
use crate::runners::ending::Ending;
use crate::runners::test_id::TestId;

/// An attempt, and the journal that it stands in.
pub struct Try<'a> {
    pub begin: &'a Begin,
    pub at: f64,
    pub started: bool,
    pub attempt: Cow<'a, Attempt>,
}

type Decision = (Outcome, Option<String>);

/// `tries` are oldest first, and never empty.
pub fn row(id: TestId, tries: &[Try], waiver: Option<&Leniency>) -> Row {
    let attempts: Vec<&Attempt> = tries.iter().map(|one| &*one.attempt).collect();
    let decisions: Vec<_> = tries.iter().map(|one| decide(one, waiver)).collect();
    let (outcome, reason) = match tries[0].begin.settings.repeat {
        Some(times) => repeated(&decisions, times as usize),
        None => retried(&decisions, attempts[attempts.len() - 1].provisional),
    };
    let plain = attempts
        .iter()
        .all(|attempt| attempt.ending == Ending::Passed);
    Row {
        id,
        part: tries
            .iter()
            .rfind(|one| one.started)
            .map(|one| one.begin.part.clone()),
        outcome,
        attempts: tries.iter().filter(|one| one.started).count() as u32,
        duration_s: rounded(attempts.iter().map(|attempt| attempt.duration_s).sum()),
        reason,
        properties: attempts[attempts.len() - 1].properties.clone(),
        details: if plain {
            Vec::new()
        } else {
            tries
                .iter()
                .map(|one| Detail::new(&one.begin.part, &one.attempt))
                .collect()
        },
    }
}

/// What one attempt counts as, and why.
fn decide(one: &Try, waiver: Option<&Leniency>) -> Decision {
    let outcome = outcome_under(waiver, &one.attempt, one.started);
    let waivers_reason = match waiver {
        Some(Leniency::Xfail(why) | Leniency::Unstable(why))
            if outcome != one.attempt.ending.into() =>
        {
            why.clone()
        }
        _ => None,
    };
    (
        outcome,
        waivers_reason.or_else(|| one.attempt.reason.clone()),
    )
}

/// Only a pass makes up for a failure.
fn retried(decisions: &[Decision], wants_more_samples: bool) -> Decision {
    let last = &decisions[decisions.len() - 1];
    let failure = decisions.iter().rfind(|(outcome, _)| outcome.is_failure());
    match (failure, last.0) {
        (None, _) if wants_more_samples => (
            Outcome::NotRun,
            Some("the run ended before its last sample".into()),
        ),
        (Some((_, reason)), Outcome::Passed | Outcome::Xpassed) if !wants_more_samples => {
            (Outcome::Flaky, reason.clone())
        }
        (Some(failure), _) => failure.clone(),
        (None, _) => last.clone(),
    }
}

fn repeated(decisions: &[Decision], times: usize) -> Decision {
    let first =
        |wanted: fn(Outcome) -> bool| decisions.iter().find(|(outcome, _)| wanted(*outcome));
    if let Some(failure) = first(Outcome::is_failure) {
        return failure.clone();
    }
    let ended = decisions
        .iter()
        .filter(|(outcome, _)| *outcome != Outcome::NotRun)
        .count();
    if ended < times {
        let why =
            first(|outcome| outcome == Outcome::NotRun).and_then(|(_, reason)| reason.as_ref());
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        return (
            Outcome::NotRun,
            Some(format!("it ran {ended} of {times} times{why}")),
        );
    }
    let expected_failure = first(|outcome| outcome == Outcome::Xfailed);
    let telling = expected_failure.or(first(|outcome| {
        !matches!(outcome, Outcome::Skipped | Outcome::NotRun)
    }));
    telling.unwrap_or(&decisions[decisions.len() - 1]).clone()
}
