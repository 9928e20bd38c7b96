//! One row for each test: those of the plan in its order, then any that only a journal knows.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use super::attempts::{self, Try};
use super::evidence::Evidence;
use super::{Detail, Outcome, Row, Scope};
use crate::plan::format::Plan;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record};
use crate::runners::ending::Ending;

/// The rows, and the fault of tests that ran in more parts than one.
pub fn rows(plan: &Plan, evidence: &Evidence, scope: Scope) -> (Vec<Row>, Option<Fault>) {
    let mut tries = gather(evidence);
    let repeats = ran_twice(plan, &tries);
    let judged = |id: &str, tries: Vec<Try>| {
        attempts::row(
            plan.test_id(id),
            &tries,
            plan.tests
                .get(id)
                .and_then(|planned| planned.waiver.as_ref()),
        )
    };
    let mut rows = Vec::new();
    for (index, part) in plan
        .layout
        .parts
        .iter()
        .enumerate()
        .filter(|&(index, _)| scope.holds(index))
    {
        let why = evidence.why_unstarted(index, &part.name, scope);
        rows.extend(part.tests.iter().map(|id| match tries.remove(id.as_str()) {
            Some(tries) => judged(id, tries),
            None => Row::unstarted(plan.test_id(id), Outcome::NotRun, Some(why.clone())),
        }));
    }
    let mut listed = HashSet::new();
    for row in settled(plan, evidence, scope) {
        let planned = plan.tests.contains_key(row.id.as_str());
        if !planned && listed.insert(row.id.clone()) {
            // What a journal says of it stands, unless that would hide a failed import.
            rows.push(match tries.remove(row.id.as_str()) {
                Some(tries) if !row.outcome.is_red() => judged(&row.id, tries),
                _ => row,
            });
        }
    }
    rows.extend(tries.into_iter().map(|(id, tries)| judged(id, tries)));
    (rows, repeats)
}

/// Each test's attempts, oldest first.
fn gather<'a>(evidence: &Evidence<'a>) -> BTreeMap<&'a str, Vec<Try<'a>>> {
    let mut tries: BTreeMap<&str, Vec<Try>> = BTreeMap::new();
    for witness in evidence.parts() {
        let begin = &witness.journal.begin;
        let mut add = |id: &'a str, at: f64, started: bool, attempt: Cow<'a, Attempt>| {
            // Nearly every test has one attempt, and a vector's first growth is to four.
            tries
                .entry(id)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(Try {
                    begin,
                    at,
                    started,
                    attempt,
                });
        };
        let cut_short = |id: &str| {
            Cow::Owned(Attempt::new(
                id,
                Ending::NotRun,
                Some(witness.why_cut_short()),
            ))
        };
        let mut running: BTreeMap<&str, f64> = BTreeMap::new();
        for line in &witness.journal.lines {
            match &line.record {
                Record::Start { test } => {
                    if let Some(at) = running.insert(test, line.at) {
                        add(test, at, true, cut_short(test));
                    }
                }
                Record::End(attempt) => {
                    let started = running.remove(attempt.test.as_str()).is_some();
                    add(&attempt.test, line.at, started, Cow::Borrowed(attempt));
                }
                _ => {}
            }
        }
        for (id, at) in running {
            add(id, at, true, cut_short(id));
        }
    }
    for tries in tries.values_mut() {
        tries.sort_by(|a, b| a.at.total_cmp(&b.at));
    }
    tries
}

fn ran_twice(plan: &Plan, tries: &BTreeMap<&str, Vec<Try>>) -> Option<Fault> {
    let mut twice = tries.iter().filter_map(|(id, tries)| {
        let started = || tries.iter().filter(|one| one.started);
        let (first, second) = started().zip(started().skip(1)).find(|(first, second)| {
            // Within one run, another part may take over a retry or a repetition, with the tests tied to it.
            let is_tied = plan
                .tests
                .get(*id)
                .is_some_and(|planned| planned.tie.is_some());
            let due_again =
                first.attempt.ending.is_red() || first.begin.settings.repeat.is_some() || is_tied;
            first.begin.part != second.begin.part
                && !(due_again && first.begin.run_id == second.begin.run_id)
        })?;
        Some(format!(
            "{id} ran in both {} and {}",
            first.begin.part, second.begin.part
        ))
    });
    let first = twice.next()?;
    let message = match twice.count() {
        0 => first,
        more => format!("{first}, and {more} more ran in two parts"),
    };
    Some(Fault::new(
        FaultCode::RepeatedTest,
        Severity::Error,
        message,
    ))
}

/// The rows whose outcome the plan itself holds.
fn settled(plan: &Plan, evidence: &Evidence, scope: Scope) -> Vec<Row> {
    let whole = !matches!(scope, Scope::Part(_));
    let kinds = [
        (&plan.unimportable, Outcome::Failed, scope.holds(0)),
        (&plan.skipped, Outcome::Skipped, scope.holds(0)),
        (&plan.waived, Outcome::Waived, whole),
        (&plan.reused, Outcome::Reused, whole),
    ];
    let mut imports = BTreeMap::new();
    for journal in evidence.parts().map(|witness| witness.journal) {
        for line in &journal.lines {
            if let Record::ImportFailed { entry, output } = &line.record {
                imports
                    .entry(entry)
                    .or_insert((&journal.begin.part, output));
            }
        }
    }
    let mut rows = Vec::new();
    for (known, outcome, _) in kinds
        .into_iter()
        .filter(|&(.., reported_here)| reported_here)
    {
        for one in known {
            let mut row = Row::unstarted(plan.test_id(&one.id), outcome, one.reason.clone());
            if let Some(&(part, output)) = imports.get(&one.id) {
                let import = Attempt::new(&one.id, Ending::Failed, one.reason.clone());
                row.details.push(Detail {
                    output: Some(output.clone()),
                    ..Detail::new(part, &import)
                });
            }
            rows.push(row);
        }
    }
    rows
}
