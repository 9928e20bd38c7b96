//! Finds test ids that are not unique, or that change from one collection to the next.

use std::collections::BTreeSet;

use super::group::{Collections, GroupCatalogs, names_by_file};
use crate::plan::check::finding::{Code, Finding, abbreviated_list};
use crate::plan::check::input::CheckInput;
use crate::plan::select::catalog::{Catalog, Collection, DuplicateId};

const MAX_UNSTABLE_NAMES: usize = 4;

pub fn check(input: &CheckInput, group: &GroupCatalogs) -> Vec<Finding> {
    let collected = group.collected;
    let mut findings = unstable(input, &collected.listed, &collected.listed_again);
    findings.extend(unstable(input, &collected.whole, &collected.whole_again));
    findings.extend(duplicates(input, &group.listed));
    if collected.has_stage_without_context() {
        findings.extend(duplicates(input, &group.whole));
    }
    findings
}

/// Whether `other` has the same ids for each file of `collection`. If so, the ids are stable, and
/// there is no need to collect again.
pub fn is_confirmed_by(collection: &Collection, other: Option<&Collection>) -> bool {
    let Some(other) = other else {
        return false;
    };
    let other_files = names_by_file(other);
    names_by_file(collection)
        .iter()
        .all(|(file, names)| other_files.get(file) == Some(names))
}

/// Reports each file whose ids differ between two collections of the same paths.
fn unstable(input: &CheckInput, first: &Collections, second: &Collections) -> Vec<Finding> {
    let no_names = BTreeSet::new();
    let mut findings = Vec::new();
    for (suite_name, repetition) in second {
        let first_files = names_by_file(&first[suite_name]);
        let second_files = names_by_file(repetition);
        let all_files: BTreeSet<_> = first_files.keys().chain(second_files.keys()).collect();
        for file in all_files {
            let first_names = first_files.get(file).unwrap_or(&no_names);
            let second_names = second_files.get(file).unwrap_or(&no_names);
            if first_names == second_names {
                continue;
            }
            let differing = first_names.symmetric_difference(second_names).copied();
            let differing = abbreviated_list(differing, MAX_UNSTABLE_NAMES);
            findings.push(Finding::new(
                Code::UnstableCollection,
                &input.location_in_suite(suite_name, file, 1),
                format!("two collections gave different ids; only one has {differing}"),
                "give the parameters fixed `ids`: no random values, addresses or times",
            ));
        }
    }
    findings
}

fn duplicates(input: &CheckInput, catalog: &Catalog) -> Vec<Finding> {
    let mut findings = Vec::new();
    for DuplicateId { test, error } in catalog.duplicate_ids() {
        let file = catalog.runner(test.suite).file(test.id.name());
        let file_start = input.location_in_suite(test.suite, file, 1);
        let finding = Finding::from_diagnostic(Code::DuplicateId, error, &file_start, "");
        findings.push(finding);
    }
    findings
}
