//! What a report says about its parts: a summary of each, and their leaks, profiles and properties.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::accepted::AcceptedJournals;
use super::format::{Leak, PartProfile, PartSummary, ReportedTest};
use super::scope::Scope;
use crate::plan::format::{Plan, rounded};
use crate::results::journal::Journal;
use crate::results::journal::record::Record;
use crate::results::journal::stints::host_of;
use crate::runners::ending::Property;

/// A summary of each part in `scope`, whether or not the part left a journal.
pub fn summaries(
    plan: &Plan,
    accepted: &AcceptedJournals,
    scope: Scope,
    tests: &[ReportedTest],
) -> Vec<PartSummary> {
    let mut started_by_part: BTreeMap<&str, usize> = BTreeMap::new();
    for part_name in tests.iter().filter_map(|test| test.part.as_deref()) {
        *started_by_part.entry(part_name).or_default() += 1;
    }
    let mut summaries = Vec::new();
    for (index, part) in scope.parts_of(plan) {
        let journal = accepted.of_part(index);
        let started = started_by_part.get(part.name.as_str());
        summaries.push(PartSummary {
            name: part.name.clone(),
            planned: part.tests.len(),
            started: started.copied().unwrap_or(0),
            estimate_s: part.estimate_s,
            real_s: journal.map(working_time_s),
            host: journal.map(|journal| host_of(journal).to_owned()),
            run_id: journal.map(|journal| journal.begin.run_id.clone()),
            started_at: journal.map(|journal| journal.begin.started.clone()),
        });
    }
    summaries
}

/// The time from a part's first work to its last.
///
/// This leaves out the wait for its turn at the start, and the wait for other parts at the end.
fn working_time_s(journal: &Journal) -> f64 {
    let mut work = journal.lines.iter().filter(|line| is_work(&line.record));
    match (work.next(), work.next_back()) {
        (Some(first), Some(last)) => rounded(last.at - first.at),
        _ => 0.0,
    }
}

fn is_work(record: &Record) -> bool {
    matches!(
        record,
        Record::ServerStarting { .. }
            | Record::ServerGone { .. }
            | Record::WorkerStarting { .. }
            | Record::WorkerGone
            | Record::Start { .. }
            | Record::End(_)
    )
}

pub fn leaks(accepted: &AcceptedJournals) -> Vec<Leak> {
    let mut leaks = Vec::new();
    for journal in accepted.iter() {
        for record in journal.records() {
            if let Record::Leaked { by, processes } = record {
                leaks.push(Leak {
                    part: journal.begin.part.clone(),
                    by: by.clone(),
                    processes: processes.clone(),
                });
            }
        }
    }
    leaks
}

pub fn profiles(accepted: &AcceptedJournals) -> Vec<PartProfile> {
    let mut profiles = Vec::new();
    for journal in accepted.iter() {
        for record in journal.records() {
            if let Record::Profiled(profile) = record {
                profiles.push(PartProfile {
                    part: journal.begin.part.clone(),
                    profile: profile.clone(),
                });
            }
        }
    }
    profiles
}

/// The JUnit properties that tests recorded for their whole suite.
///
/// Duplicates are dropped, because a session-scoped fixture records its property in every worker.
pub fn suite_properties(accepted: &AcceptedJournals) -> Vec<Property> {
    let mut distinct = IndexSet::new();
    for record in accepted.iter().flat_map(Journal::records) {
        if let Record::SuiteProperties { properties } = record {
            distinct.extend(properties.iter().cloned());
        }
    }
    distinct.into_iter().collect()
}
