//! Finds the facts and scopes that lists or waivers use, but that no stage has.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Location;
use crate::plan::check::finding::{Code, Finding};
use crate::plan::check::input::{CheckInput, all_blocks, all_entries};
use crate::project::syntax::nearest::nearest;

/// Reports the facts in conditions that no stage declares.
pub fn facts(input: &CheckInput) -> Vec<Finding> {
    let mut declared = BTreeSet::new();
    for stage in &input.stages {
        declared.extend(
            stage
                .definition
                .facts()
                .iter()
                .map(|(name, _)| name.to_owned()),
        );
        declared.extend(stage.definition.config.facts.keys().cloned());
    }
    let mut uses = UndeclaredUses::new(declared);
    for block in all_blocks(input.lists) {
        for rule in &block.condition.rules {
            uses.add(&rule.fact, &block.location);
        }
    }
    uses.findings(
        |fact| format!("no stage declares the fact `{fact}`, so a condition on it always passes"),
        "declare it under a stage's `facts`, or remove it from the condition",
    )
}

/// Reports each `full:SCOPE/` that refers to no stage.
pub fn scopes(input: &CheckInput) -> Vec<Finding> {
    let mut uses = UndeclaredUses::new(input.scopes().into_iter().collect());
    for entry in all_entries(input.lists) {
        if let Some(scope) = &entry.scope {
            uses.add(scope, &entry.location);
        }
    }
    for waiver in input.waivers() {
        if let Some(scope) = &waiver.scope {
            uses.add(scope, &waiver.location);
        }
    }
    uses.findings(
        |scope| format!("no stage has the scope `{scope}`, so `full:{scope}/` never applies"),
        "a scope is a stage's name, that name up to its first `-`, \
         or smNN from the fact `compute_capability`",
    )
}

/// Groups the uses of undeclared names, so that a name is reported only once for each file.
struct UndeclaredUses<'u> {
    declared: BTreeSet<String>,
    by_name_and_file: BTreeMap<(&'u str, &'u str), Vec<&'u Location>>,
}

impl<'u> UndeclaredUses<'u> {
    fn new(declared: BTreeSet<String>) -> Self {
        Self {
            declared,
            by_name_and_file: BTreeMap::new(),
        }
    }

    /// Records a use, unless the name is declared.
    fn add(&mut self, name: &'u str, location: &'u Location) {
        if !self.declared.contains(name) {
            let key = (name, &*location.file);
            self.by_name_and_file.entry(key).or_default().push(location);
        }
    }

    /// Reports each name at its first use in each file.
    fn findings(&self, message_for: impl Fn(&str) -> String, advice: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        for ((name, _), locations) in &self.by_name_and_file {
            let mut message = message_for(name);
            if locations.len() > 1 {
                message += &format!(" ({} uses in this file)", locations.len());
            }
            let similar_names = nearest(name, self.declared.iter().map(String::as_str), 1);
            let help = match similar_names.first() {
                Some(similar) => format!("did you mean `{similar}`?\n{advice}"),
                None => advice.to_owned(),
            };
            findings.push(Finding::new(Code::UnknownFact, locations[0], message, help));
        }
        findings
    }
}
