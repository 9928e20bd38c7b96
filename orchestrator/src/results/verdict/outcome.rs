//! Decides one test's outcome from its attempts and its waiver.

use super::attempts::RecordedAttempt;
use super::format::Outcome;
use crate::plan::format::FailureWaiver;
use crate::results::journal::record::Attempt;
use crate::runners::ending::Ending;

/// The outcome of an attempt or of a test, with the reason for it.
#[derive(Clone)]
pub struct Decision {
    pub outcome: Outcome,
    pub reason: Option<String>,
}

/// The outcome of one attempt, once the test's waiver is applied.
///
/// A waiver covers only a failure of the test itself: never a crash, a hang, the death of a server
/// or a failure to start. The report, the scheduler and the console all use this rule.
pub fn outcome_with_waiver(
    waiver: Option<&FailureWaiver>,
    attempt: &Attempt,
    has_started: bool,
) -> Outcome {
    match (waiver, attempt.ending) {
        (Some(_), Ending::Failed) if has_started && !attempt.server_died => Outcome::Xfailed,
        (Some(FailureWaiver::Xfail(_)), Ending::Passed) => Outcome::Xpassed,
        (_, ending) => ending.into(),
    }
}

/// Combines all attempts of a test. `attempts` must be oldest first, and not empty.
pub fn decide_test(attempts: &[RecordedAttempt], waiver: Option<&FailureWaiver>) -> Decision {
    let decisions: Vec<Decision> = attempts
        .iter()
        .map(|attempt| decide_attempt(attempt, waiver))
        .collect();
    if let Some(times) = attempts[0].begin.settings.repeat {
        return combine_repetitions(&decisions, times as usize);
    }
    let lacks_samples = attempts[attempts.len() - 1].attempt.provisional;
    if lacks_samples {
        combine_unfinished_benchmark(&decisions)
    } else {
        combine_retries(&decisions)
    }
}

/// If the waiver changes the attempt's outcome, the waiver's reason replaces the attempt's own.
fn decide_attempt(recorded: &RecordedAttempt, waiver: Option<&FailureWaiver>) -> Decision {
    let attempt = &recorded.attempt;
    let outcome = outcome_with_waiver(waiver, attempt, recorded.has_started);
    let is_changed_by_waiver = outcome != Outcome::from(attempt.ending);
    let waiver_reason = match waiver {
        Some(FailureWaiver::Xfail(reason) | FailureWaiver::Unstable(reason))
            if is_changed_by_waiver =>
        {
            reason.clone()
        }
        _ => None,
    };
    let reason = waiver_reason.or_else(|| attempt.reason.clone());
    Decision { outcome, reason }
}

/// The last attempt decides, except that only a pass makes up for an earlier failure.
fn combine_retries(decisions: &[Decision]) -> Decision {
    let last = &decisions[decisions.len() - 1];
    let Some(failure) = last_failure(decisions) else {
        return last.clone();
    };
    if matches!(last.outcome, Outcome::Passed | Outcome::Xpassed) {
        return Decision {
            outcome: Outcome::Flaky,
            reason: failure.reason.clone(),
        };
    }
    failure.clone()
}

/// A benchmark that still needed samples was never judged, so its passes prove nothing.
fn combine_unfinished_benchmark(decisions: &[Decision]) -> Decision {
    match last_failure(decisions) {
        Some(failure) => failure.clone(),
        None => Decision {
            outcome: Outcome::NotRun,
            reason: Some("the run ended before its last sample".into()),
        },
    }
}

fn last_failure(decisions: &[Decision]) -> Option<&Decision> {
    decisions
        .iter()
        .rfind(|decision| decision.outcome.is_failure())
}

/// Under `--repeat`, a test is green only if it ran `times` times and never failed.
fn combine_repetitions(decisions: &[Decision], times: usize) -> Decision {
    let first_with = |is_wanted: fn(Outcome) -> bool| {
        decisions
            .iter()
            .find(|decision| is_wanted(decision.outcome))
    };
    if let Some(failure) = first_with(Outcome::is_failure) {
        return failure.clone();
    }

    let completed = decisions
        .iter()
        .filter(|decision| decision.outcome != Outcome::NotRun)
        .count();
    if completed < times {
        let mut reason = format!("it ran {completed} of {times} times");
        if let Some(not_run) = first_with(|outcome| outcome == Outcome::NotRun)
            && let Some(cause) = &not_run.reason
        {
            reason += &format!(": {cause}");
        }
        return Decision {
            outcome: Outcome::NotRun,
            reason: Some(reason),
        };
    }

    // An expected failure says more about the test than a pass does, and a pass more than a skip.
    let most_informative = first_with(|outcome| outcome == Outcome::Xfailed)
        .or_else(|| first_with(|outcome| !matches!(outcome, Outcome::Skipped | Outcome::NotRun)))
        .unwrap_or(&decisions[decisions.len() - 1]);
    most_informative.clone()
}
