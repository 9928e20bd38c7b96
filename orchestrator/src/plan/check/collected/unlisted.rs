//! Finds the tests that exist but that no entry selects.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::group::{Collections, GroupCatalogs};
use crate::plan::check::finding::{Code, Finding, MAX_NAMES, abbreviated_list};
use crate::plan::check::input::CheckInput;
use crate::plan::select::catalog::CatalogTest;
use crate::project::python::sources::{PathContent, Sources, SuitePath};
use crate::runners::registry::runner_of;
use crate::runners::test_id::TestId;

/// Reports each file that has collected tests whose ids are not in `accounted_ids`.
pub fn tests(
    input: &CheckInput,
    groups: &[GroupCatalogs],
    accounted_ids: &HashSet<&str>,
    sources: &Sources,
) -> Vec<Finding> {
    let mut by_suite_and_file: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for group in groups {
        // A stage without a context runs everything that its group collects.
        if group.collected.has_stage_without_context() {
            continue;
        }
        for test in all_tests(group) {
            if accounted_ids.contains(test.id.as_str()) {
                continue;
            }
            // A file without a registration is reported separately.
            let lacks_registration = input.lists.unregistered.contains_key(test.id.file());
            if lacks_registration || !belongs_to_suite(input, test.suite, test.id.name()) {
                continue;
            }
            let file = group.listed.runner(test.suite).file(test.id.name());
            let ids = by_suite_and_file.entry((test.suite, file)).or_default();
            ids.insert(&test.id);
        }
    }
    by_suite_and_file
        .into_iter()
        .map(|((suite, file), ids)| {
            unlisted_tests(input, &SuitePath::new(suite, file), &ids, sources)
        })
        .collect()
}

/// Returns the tests of the listed files as a run collects them, and then those of all other files.
fn all_tests<'a>(group: &'a GroupCatalogs) -> impl Iterator<Item = &'a CatalogTest<'a>> {
    let listed_tests = group.listed.tests.iter();
    let listed_files: HashSet<_> = listed_tests.clone().map(|test| test.id.file()).collect();
    let other_tests = group
        .whole
        .tests
        .iter()
        .filter(move |test| !listed_files.contains(test.id.file()));
    listed_tests.chain(other_tests)
}

fn unlisted_tests(
    input: &CheckInput,
    file: &SuitePath,
    ids: &BTreeSet<&TestId>,
    sources: &Sources,
) -> Finding {
    let line = ids
        .first()
        .and_then(|id| line_of_test(id, sources.get(file)?))
        .unwrap_or(1);
    // A test binary or a command has no file, so the finding points at its suite instead.
    let is_source_file = runner_of(&input.config.suites[&file.suite]).names_are_paths();
    let path = if is_source_file { &file.path } else { "" };
    let ids = abbreviated_list(ids.iter().map(|id| id.as_str()), MAX_NAMES);
    Finding::new(
        Code::UnlistedTest,
        &input.location_in_suite(&file.suite, path, line),
        format!("in no list, so never run: {ids}"),
        "add an entry to a block that a stage selects, or remove the test",
    )
}

/// Returns the line of the test's function, or else of its innermost class that the text shows.
fn line_of_test(id: &TestId, content: &PathContent) -> Option<u32> {
    let PathContent::Python(file) = content else {
        return None;
    };
    let mut scope = &file.outline.scope;
    let mut line = None;
    for name in id.scopes() {
        let Some(definition) = scope.definitions_of(name).pop() else {
            break;
        };
        line = Some(definition.location.line);
        let Some(class) = &definition.class else {
            break;
        };
        scope = &class.scope;
    }
    line
}

/// Suites that share a root also collect each other's tests. A test belongs to the suite that
/// collected it, unless an entry for the test would go only to another suite with the same runner.
fn belongs_to_suite(input: &CheckInput, suite_name: &str, test_name: &str) -> bool {
    let path_in_project = format!("{}{test_name}", input.suites[suite_name].root);
    if takes_entry_for(input, suite_name, &path_in_project) {
        return true;
    }
    let suites = &input.config.suites;
    let other_suite_takes_it = suites
        .iter()
        .filter(|(_, other)| other.runner == suites[suite_name].runner)
        .any(|(other_name, _)| takes_entry_for(input, other_name, &path_in_project));
    !other_suite_takes_it
}

/// Whether the suite would get the entry that lists this test by its id in that suite.
fn takes_entry_for(input: &CheckInput, suite_name: &str, path_in_project: &str) -> bool {
    let Some(test_name) = path_in_project.strip_prefix(&input.suites[suite_name].root) else {
        return false;
    };
    let id = format!("{}{test_name}", input.config.suites[suite_name].prefix);
    input.config.suites_for(&id).contains(&suite_name)
}

/// Reports the files that no entry needs and that fail to import in every group. Such a file harms
/// no run, but it may hide unlisted tests.
pub fn broken_files(input: &CheckInput, groups: &[GroupCatalogs]) -> Vec<Finding> {
    if input.has_stage_without_context() {
        return Vec::new();
    }
    let Some(first_group) = groups.first() else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for (suite_name, collection) in &first_group.collected.whole {
        for file in collection.uncollected.iter().filter(|file| !file.skipped) {
            let path = &file.path;
            let is_broken_and_unlisted = groups.iter().all(|group| {
                is_uncollected(&group.collected.whole, suite_name, path)
                    && !is_uncollected(&group.collected.listed, suite_name, path)
            });
            if !is_broken_and_unlisted || !belongs_to_suite(input, suite_name, path) {
                continue;
            }
            let reason = &file.reason;
            findings.push(Finding::new(
                Code::UnlistedTest,
                &input.location_in_suite(suite_name, path, 1),
                format!("cannot be collected, and may hold tests that are in no list: {reason}"),
                "repair it, or leave it out with --ignore in the suite's `args`",
            ));
        }
    }
    findings
}

/// Whether the runner tried to collect the path, and the path failed to import or skipped itself.
fn is_uncollected(collections: &Collections, suite_name: &str, path: &str) -> bool {
    collections
        .get(suite_name)
        .is_some_and(|collection| collection.uncollected.iter().any(|file| file.path == path))
}
