//! Checks the entries that one stage selects: there must be some, and none may be there twice.

use std::collections::HashMap;

use crate::plan::check::finding::{Code, Finding};
use crate::plan::check::input::{CheckInput, StageWithEntries, blocks_of_context};
use crate::project::near_miss::near_misses;

pub fn check(input: &CheckInput, stage: &StageWithEntries) -> Vec<Finding> {
    let Some(context) = stage.context() else {
        return Vec::new();
    };
    let mut findings = duplicate_entries(input, stage, context);
    if let Some(finding) = empty_selection(input, stage, context) {
        findings.push(finding);
    }
    for near_miss in near_misses(input.config, &stage.definition, input.lists) {
        let finding = Finding::from_diagnostic(Code::NearMiss, near_miss, &stage.location, "");
        findings.push(finding);
    }
    findings
}

fn empty_selection(input: &CheckInput, stage: &StageWithEntries, context: &str) -> Option<Finding> {
    if let Err(error) = input.lists.context(context) {
        let finding = Finding::from_diagnostic(Code::EmptySelector, error, &stage.location, "");
        return Some(finding);
    }
    if !stage.listed_entries().is_empty() {
        return None;
    }
    let name = stage.name();
    Some(Finding::new(
        Code::EmptySelector,
        &stage.location,
        format!("stage {name} selects no entry"),
        format!("see why with: ci-run list --stage {name} --explain"),
    ))
}

/// This reads the blocks again, because the stage's own entries are already free of repeated lines.
fn duplicate_entries(input: &CheckInput, stage: &StageWithEntries, context: &str) -> Vec<Finding> {
    let scopes = stage.definition.scopes_of_all_splits();
    let entries = blocks_of_context(input.lists, context)
        .iter()
        .filter(|block| stage.matches(block))
        .flat_map(|block| &block.entries)
        .filter(|entry| entry.scope.iter().all(|scope| scopes.contains(scope)));

    let mut findings = Vec::new();
    let mut first_lines = HashMap::new();
    for entry in entries {
        let key = (&entry.scope, &entry.text);
        let Some(first_line) = first_lines.get(&key) else {
            first_lines.insert(key, entry.location.line);
            continue;
        };
        let text = &entry.text;
        findings.push(Finding::new(
            Code::DuplicateEntry,
            &entry.location,
            format!("`{text}` is also on line {first_line}, for the same stage"),
            "remove one of them; its tests run once",
        ));
    }
    findings
}
