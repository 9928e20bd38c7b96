//! Finds the blocks, registrations and files that no stage ever runs.

use crate::plan::check::finding::{Code, Finding};
use crate::plan::check::input::{CheckInput, has_skip_marker};
use crate::project::lists::test_db::{Block, Context};

/// Reports the blocks and registrations that no stage selects.
pub fn blocks(input: &CheckInput) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, context) in &input.lists.contexts {
        findings.extend(check_context(input, name, context));
    }
    findings
}

fn check_context(input: &CheckInput, name: &str, context: &Context) -> Vec<Finding> {
    let stages: Vec<_> = input
        .stages
        .iter()
        .filter(|stage| stage.context() == Some(name))
        .collect();

    let mut findings = Vec::new();
    let mut unselected_blocks = Vec::new();
    for block in &context.blocks {
        if stages.iter().any(|stage| stage.matches(block)) {
            continue;
        }
        if block.is_registered() {
            findings.extend(unreachable_registrations(name, block));
        } else if !block.entries.is_empty() {
            unselected_blocks.push(block);
        }
    }

    if let Some(stage) = stages.first() {
        for block in unselected_blocks {
            findings.push(unselected_block(block, stage.name()));
        }
    } else if !unselected_blocks.is_empty() {
        findings.push(unused_context(name, context));
    }
    findings
}

fn unselected_block(block: &Block, stage_name: &str) -> Finding {
    let message = "no stage selects this block";
    let help = format!(
        "correct its condition or add a stage; see: ci-run list --stage {stage_name} --explain"
    );
    Finding::new(Code::UnreachableBlock, &block.location, message, help)
}

fn unused_context(name: &str, context: &Context) -> Finding {
    let message = format!("no stage uses the context `{name}`");
    let help = format!("add a stage with `context: {name}`, or remove the list");
    Finding::new(Code::UnreachableBlock, &context.location, message, help)
}

/// Reports each registration in a block that no stage selects. Disabled registrations are left
/// out, because they are not meant to run.
fn unreachable_registrations(context_name: &str, block: &Block) -> Vec<Finding> {
    let terms: Vec<_> = block
        .condition
        .rules
        .iter()
        .map(|rule| format!("{} {}", rule.fact, rule.predicate))
        .collect();
    let message = format!(
        "no stage reaches this registration: context `{context_name}`, {}",
        terms.join(", ")
    );
    let help = "correct the registration, or add a stage with this `context` and these `facts`";
    block
        .entries
        .iter()
        .filter(|entry| !has_skip_marker(entry))
        .map(|entry| Finding::new(Code::UnreachableBlock, &entry.location, &message, help))
        .collect()
}

/// Reports the files that should register themselves but do not, unless a list names them.
pub fn unregistered_files(input: &CheckInput) -> Vec<Finding> {
    // A stage without a context runs every file, registered or not.
    if input.has_stage_without_context() {
        return Vec::new();
    }
    let entry_texts = input.texts_of_all_entries();
    let message = "has no registration, so it never runs";
    let help = "call register_*_ci by its bare name at the top level, \
                or narrow the suite's `registered`";
    let mut findings = Vec::new();
    for (id, location) in &input.lists.unregistered {
        if !entry_texts.contains(id.as_str()) {
            findings.push(Finding::new(Code::UnlistedTest, location, message, help));
        }
    }
    findings
}
