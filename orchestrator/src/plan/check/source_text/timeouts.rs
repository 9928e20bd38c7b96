//! Finds the tests whose estimate exceeds their timeout, among the ids that have a recorded time.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::names::mistake_in_name;
use super::suites::{NamedSuite, suites_of_entry};
use crate::plan::check::finding::Finding;
use crate::plan::check::input::{CheckInput, StageWithEntries};
use crate::plan::check::overruns::{EstimatedTest, Overruns};
use crate::plan::select::selection::waiver_of_entry;
use crate::project::config::Config;
use crate::project::lists::entry::{Action, Entry};
use crate::project::lists::waivers::StageWaivers;
use crate::project::python::sources::Sources;
use crate::runners::query::Query;
use crate::runners::registry::{guess_kind, runner_of};
use crate::runners::test_id::TestId;

/// A recorded id that a stage may select.
struct Candidate<'s> {
    suite: NamedSuite<'s>,
    estimate_s: f64,
    /// The entries that may select the test.
    entries: Vec<&'s Entry>,
    /// Whether the test is selected without a filter, which only its runner could evaluate.
    is_certainly_selected: bool,
}

type Candidates<'s> = BTreeMap<TestId, Candidate<'s>>;

pub fn check(input: &CheckInput, sources: &Sources) -> Vec<Finding> {
    let mut overruns = Overruns::new(input.config);
    for stage in &input.stages {
        if !overruns.are_possible_in(stage) {
            continue;
        }
        let waivers = input.waivers.for_stage(&stage.definition);
        for (id, candidate) in &candidates(input.config, stage, sources) {
            if candidate.is_certainly_selected && !is_skipped(id, &candidate.entries, &waivers) {
                let estimated = EstimatedTest {
                    suite: candidate.suite.config,
                    id,
                    entries: &candidate.entries,
                    estimate_s: candidate.estimate_s,
                };
                overruns.check(stage, &estimated);
            }
        }
    }
    overruns.into_findings()
}

fn candidates<'s>(
    config: &'s Config,
    stage: &'s StageWithEntries,
    sources: &Sources,
) -> Candidates<'s> {
    let mut candidates = Candidates::new();
    let mut add = |suite: NamedSuite<'s>, query: &Query, entry: Option<&'s Entry>| {
        for (id, estimate_s) in recorded_under(suite, query, stage) {
            if !is_one_test(suite, &id, sources) {
                continue;
            }
            let candidate = candidates.entry(id).or_insert(Candidate {
                suite,
                estimate_s,
                entries: Vec::new(),
                is_certainly_selected: false,
            });
            candidate.is_certainly_selected |= query.filters.is_empty();
            if let Some(entry) = entry {
                candidate.entries.push(entry);
            }
        }
    };
    if stage.takes_all_tests() {
        for name in config.suites.keys() {
            add(NamedSuite::new(config, name), &Query::of_name("."), None);
        }
    }
    for entry in stage.listed_entries() {
        for suite in suites_of_entry(config, &entry.text) {
            if let Ok(query) = runner_of(suite.config).parse_entry(suite.config, &entry.text) {
                add(suite, &query, Some(entry));
            }
        }
    }
    candidates
}

/// The recorded ids under the query's paths, each with its time.
fn recorded_under(
    suite: NamedSuite,
    query: &Query,
    stage: &StageWithEntries,
) -> Vec<(TestId, f64)> {
    let runner = runner_of(suite.config);
    let mut found = Vec::new();
    for path in &query.paths {
        let start_of_name = if path == "." { "" } else { path };
        let start = format!("{}{start_of_name}", suite.config.prefix);
        let from_start = (Bound::Included(start.as_str()), Bound::Unbounded);
        let recorded = stage.durations.tests.range::<str, _>(from_start);
        for (id, &seconds) in recorded.take_while(|(id, _)| id.starts_with(&start)) {
            let name = suite.config.without_prefix(id);
            if runner.covers(path, name) && !runner.leaves_out(query, name) {
                found.push((TestId::new(suite.config, name), seconds));
            }
        }
    }
    found
}

/// A durations file also has the ids of other suites and of deleted tests, and the times of whole
/// entries.
fn is_one_test(suite: NamedSuite, id: &TestId, sources: &Sources) -> bool {
    let runner = runner_of(suite.config);
    let name = id.name();
    if let Some(declared) = runner.declared_tests(suite.config) {
        return declared.contains(&name);
    }
    if !runner.names_are_paths() {
        return guess_kind(name) == suite.config.runner;
    }
    let file = runner.file(name);
    let is_selector = runner.function(name)[file.len()..].contains(' ');
    (file == name) == runner.runs_whole_files()
        && !is_selector
        && sources
            .get(&suite.path(file))
            .is_some_and(|content| content.is_file())
        && mistake_in_name(suite, name, sources).is_none()
}

fn is_skipped(id: &TestId, entries: &[&Entry], waivers: &StageWaivers) -> bool {
    if let Some(waiver) = waivers.for_first_of(id.covering_names()) {
        return waiver.action == Action::Skip;
    }
    let skips = |entry: &&Entry| {
        waiver_of_entry(entry, waivers).is_some_and(|waiver| waiver.action == Action::Skip)
    };
    !entries.is_empty() && entries.iter().all(skips)
}
