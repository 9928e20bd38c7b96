//! Lists the tests of a report, each exactly once and with its result.

use std::collections::{BTreeMap, HashSet};

use super::accepted::AcceptedJournals;
use super::attempts::{AttemptsByTest, RecordedAttempt};
use super::format::{Outcome, ReportedAttempt, ReportedTest};
use super::outcome::decide_test;
use super::scope::Scope;
use crate::plan::format::{Plan, rounded};
use crate::results::journal::record::{Attempt, Record};
use crate::results::journal::span::Span;
use crate::runners::ending::Ending;

/// The result of every test in `scope`.
///
/// The tests of the parts come first, in the plan's order. Next are the tests whose outcome the
/// plan has settled, and last any tests that only a journal knows.
pub fn test_results(
    plan: &Plan,
    accepted: &AcceptedJournals,
    scope: Scope,
    mut unlisted_attempts: AttemptsByTest,
) -> Vec<ReportedTest> {
    let mut results = Vec::new();
    for (index, part) in scope.parts_of(plan) {
        let unstarted_reason = why_test_has_no_attempt(accepted, index, &part.name, scope);
        results.reserve(part.tests.len());
        for id in &part.tests {
            let result = match unlisted_attempts.remove(id.as_str()) {
                Some(attempts) => result_from_attempts(plan, id, &attempts),
                None => {
                    let reason = Some(unstarted_reason.clone());
                    ReportedTest::unstarted(plan.test_id(id), Outcome::NotRun, reason)
                }
            };
            results.push(result);
        }
    }

    let mut listed_settled_ids = HashSet::new();
    for settled in settled_results(plan, accepted, scope) {
        let is_in_a_part = plan.tests.contains_key(settled.id.as_str());
        if is_in_a_part || !listed_settled_ids.insert(settled.id.clone()) {
            continue;
        }
        // A journal overrides the plan, unless that would hide a failed import.
        let result = match unlisted_attempts.remove(settled.id.as_str()) {
            Some(attempts) if !settled.outcome.is_red() => {
                result_from_attempts(plan, &settled.id, &attempts)
            }
            _ => settled,
        };
        results.push(result);
    }

    for (id, attempts) in unlisted_attempts {
        results.push(result_from_attempts(plan, id, &attempts));
    }
    results
}

/// The reason to give for a test that is planned for this part and appears in no journal.
fn why_test_has_no_attempt(
    accepted: &AcceptedJournals,
    part_index: usize,
    part_name: &str,
    scope: Scope,
) -> String {
    let Some(journal) = accepted.of_part(part_index) else {
        return match accepted.stop() {
            Some(stop) if scope == Scope::Whole => stop.reason(),
            _ => format!("{part_name} is missing"),
        };
    };
    if !journal.is_finished() {
        return format!("the journal of {part_name} breaks off before it");
    }
    match journal.stop() {
        Some(stop) => stop.reason(),
        None => format!("{part_name} ended without starting it"),
    }
}

/// `attempts` must be oldest first, and not empty.
fn result_from_attempts(plan: &Plan, id: &str, attempts: &[RecordedAttempt]) -> ReportedTest {
    let waiver = plan.tests.get(id).and_then(|test| test.waiver.as_ref());
    let decision = decide_test(attempts, waiver);

    let started = || attempts.iter().filter(|recorded| recorded.has_started);
    let last_started = started().next_back();
    let last = &attempts[attempts.len() - 1];
    let duration_s = attempts
        .iter()
        .map(|recorded| recorded.attempt.duration_s)
        .sum();
    let deciding = attempts
        .iter()
        .rfind(|recorded| Outcome::from(recorded.attempt.ending) == decision.outcome);
    ReportedTest {
        id: plan.test_id(id),
        part: last_started.map(|recorded| recorded.begin.part.clone()),
        outcome: decision.outcome,
        attempts: started().count() as u32,
        duration_s: rounded(duration_s),
        reason: decision.reason,
        details: details_unless_all_passed(attempts),
        properties: last.attempt.properties.clone(),
        cases: deciding.unwrap_or(last).attempt.cases.clone(),
    }
}

fn details_unless_all_passed(attempts: &[RecordedAttempt]) -> Vec<ReportedAttempt> {
    let all_passed = attempts
        .iter()
        .all(|recorded| recorded.attempt.ending == Ending::Passed);
    if all_passed {
        return Vec::new();
    }
    attempts
        .iter()
        .map(|recorded| ReportedAttempt::new(&recorded.begin.part, &recorded.attempt))
        .collect()
}

/// The results that the plan has settled without running anything, as far as `scope` reports them.
fn settled_results(plan: &Plan, accepted: &AcceptedJournals, scope: Scope) -> Vec<ReportedTest> {
    let mut groups = Vec::new();
    // The first part reports the entries whose files failed or skipped at import.
    if scope.includes(0) {
        groups.push((&plan.unimportable, Outcome::Failed));
        groups.push((&plan.skipped, Outcome::Skipped));
    }
    if !scope.is_single_part() {
        groups.push((&plan.waived, Outcome::Waived));
        groups.push((&plan.reused, Outcome::Reused));
    }

    let failed_imports = failed_imports_by_entry(accepted);
    let mut results = Vec::new();
    for (tests, outcome) in groups {
        for test in tests {
            let mut result =
                ReportedTest::unstarted(plan.test_id(&test.id), outcome, test.reason.clone());
            if let Some(import) = failed_imports.get(test.id.as_str()) {
                // Reports show the output of a failed import as that of a failed attempt.
                let mut attempt = Attempt::new(&test.id, Ending::Failed, test.reason.clone());
                attempt.output = Some(import.output.clone());
                result
                    .details
                    .push(ReportedAttempt::new(import.part, &attempt));
            }
            results.push(result);
        }
    }
    results
}

/// Where to find the output of a failed import.
struct FailedImport<'j> {
    part: &'j str,
    output: &'j Span,
}

/// The first failed import that the journals record for each entry.
fn failed_imports_by_entry<'j>(
    accepted: &AcceptedJournals<'j>,
) -> BTreeMap<&'j str, FailedImport<'j>> {
    let mut by_entry = BTreeMap::new();
    for journal in accepted.iter() {
        let part = &journal.begin.part;
        for record in journal.records() {
            if let Record::ImportFailed { entry, output } = record {
                by_entry
                    .entry(entry.as_str())
                    .or_insert(FailedImport { part, output });
            }
        }
    }
    by_entry
}
