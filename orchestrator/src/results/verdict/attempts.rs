//! Collects each test's attempts from the journals, and finds tests that ran in two parts.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::accepted::AcceptedJournals;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode};
use crate::results::journal::record::{Attempt, Begin, Record};
use crate::runners::ending::Ending;

/// An attempt, with where and when it was recorded.
pub struct RecordedAttempt<'j> {
    /// The header of the journal that holds the attempt.
    pub begin: &'j Begin,
    /// The time of the attempt's end, or of its start if it has no end.
    at: f64,
    /// False if the journal only says that the test could not be started.
    pub has_started: bool,
    /// The journal's own record, or a `NotRun` attempt in place of a missing end.
    pub attempt: Cow<'j, Attempt>,
}

/// For each test's id, its attempts, oldest first. No list is empty.
pub type AttemptsByTest<'j> = BTreeMap<&'j str, Vec<RecordedAttempt<'j>>>;

pub fn attempts_by_test<'j>(accepted: &AcceptedJournals<'j>) -> AttemptsByTest<'j> {
    let mut by_test = AttemptsByTest::new();
    for journal in accepted.iter() {
        add_attempts_of(journal, &mut by_test);
    }
    for attempts in by_test.values_mut() {
        attempts.sort_by(|left, right| {
            let by_generation = left.attempt.generation.cmp(&right.attempt.generation);
            by_generation.then(left.at.total_cmp(&right.at))
        });
    }
    by_test
}

fn add_attempts_of<'j>(journal: &'j Journal, by_test: &mut AttemptsByTest<'j>) {
    let mut add = |id: &'j str, attempt: RecordedAttempt<'j>| {
        // Nearly every test has one attempt, and an empty vector would grow to hold four.
        let attempts = by_test.entry(id).or_insert_with(|| Vec::with_capacity(1));
        attempts.push(attempt);
    };
    let cut_short_reason = why_attempt_has_no_end(journal);
    let cut_short = |id: &str, started_at: f64| {
        let attempt = Attempt::new(id, Ending::NotRun, Some(cut_short_reason.clone()));
        RecordedAttempt {
            begin: &journal.begin,
            at: started_at,
            has_started: true,
            attempt: Cow::Owned(attempt),
        }
    };

    // The start time of each test that has started and not yet ended.
    let mut running: BTreeMap<&str, f64> = BTreeMap::new();
    for line in &journal.lines {
        match &line.record {
            Record::Start { test } => {
                if let Some(earlier_start) = running.insert(test, line.at) {
                    add(test, cut_short(test, earlier_start));
                }
            }
            Record::End(attempt) => {
                let recorded = RecordedAttempt {
                    begin: &journal.begin,
                    at: line.at,
                    has_started: running.remove(attempt.test.as_str()).is_some(),
                    attempt: Cow::Borrowed(attempt),
                };
                add(&attempt.test, recorded);
            }
            _ => {}
        }
    }
    for (id, started_at) in running {
        add(id, cut_short(id, started_at));
    }
}

/// The reason to give for an attempt that starts in this journal and never ends.
fn why_attempt_has_no_end(journal: &Journal) -> String {
    match journal.stop() {
        Some(stop) => format!("{} while it ran", stop.reason()),
        None if journal.is_finished() => "it started, but the journal holds no end".into(),
        None => "ci-run died while it ran".into(),
    }
}

/// The fault to report if any test ran in two parts without a good reason.
pub fn repeated_test_fault(plan: &Plan, by_test: &AttemptsByTest) -> Option<Fault> {
    let mut repeats = by_test
        .iter()
        .filter_map(|(id, attempts)| describe_run_in_two_parts(plan, id, attempts));
    let first = repeats.next()?;
    let message = match repeats.count() {
        0 => first,
        more => format!("{first}, and {more} more ran in two parts"),
    };
    Some(Fault::error(FaultCode::RepeatedTest, message))
}

fn describe_run_in_two_parts(
    plan: &Plan,
    id: &str,
    attempts: &[RecordedAttempt],
) -> Option<String> {
    let started = || attempts.iter().filter(|attempt| attempt.has_started);
    for (earlier, later) in started().zip(started().skip(1)) {
        let changed_part = earlier.begin.part != later.begin.part;
        if changed_part && !is_take_over(plan, id, earlier, later) {
            return Some(format!(
                "{id} ran in both {} and {}",
                earlier.begin.part, later.begin.part
            ));
        }
    }
    None
}

/// Whether a take-over explains why two attempts of a test ran in different parts.
///
/// Within one run, a part may take over a retry or a repetition, along with the tests tied to it.
fn is_take_over(plan: &Plan, id: &str, earlier: &RecordedAttempt, later: &RecordedAttempt) -> bool {
    let is_same_run = earlier.begin.run_id == later.begin.run_id;
    let is_retry = earlier.attempt.ending.is_red();
    let is_repetition = earlier.begin.settings.repeat.is_some();
    let is_tied = plan.tests.get(id).is_some_and(|test| test.tie.is_some());
    let was_claimed_again = earlier.attempt.generation < later.attempt.generation;
    was_claimed_again || (is_same_run && (is_retry || is_repetition || is_tied))
}
