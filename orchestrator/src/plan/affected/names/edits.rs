//! Compares the top-level statements of two versions of a Python file.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::libraries;
use crate::plan::affected::record::RecordedModule;
use crate::project::python::definitions::{Definitions, Kind, Summary};

/// How a file's statements differ. An edited statement is one removed and one added.
#[derive(Default)]
pub struct Edits<'e> {
    pub removed: Vec<&'e Summary>,
    pub added: Vec<&'e Summary>,
    pub with_other_docstrings: Vec<&'e Summary>,
    /// The classes of tests that have gained or lost a test.
    pub with_other_tests: Vec<&'e Summary>,
    /// The names that have entered or left `__all__`.
    pub other_exports: Vec<&'e str>,
    /// Statements have moved in a way that may matter, or `import *` follows another rule.
    pub is_rearranged: bool,
}

impl<'e> Edits<'e> {
    pub fn between(old: &'e RecordedModule, new: &'e Definitions) -> Self {
        let mut edits = Self::default();
        let mut unmatched: HashMap<&str, Vec<usize>> = HashMap::new();
        for (position, summary) in old.statements.iter().enumerate().rev() {
            unmatched.entry(&summary.hash).or_default().push(position);
        }

        let mut kept_positions = Vec::new();
        for summary in new.statements.iter().map(|statement| &statement.summary) {
            let Some(position) = unmatched.get_mut(summary.hash.as_str()).and_then(Vec::pop) else {
                edits.added.push(summary);
                continue;
            };
            kept_positions.push(position);
            if old.statements[position].docstrings_hash != summary.docstrings_hash {
                edits.with_other_docstrings.push(summary);
            }
            if old.statements[position].tests_hash != summary.tests_hash {
                edits.with_other_tests.push(summary);
            }
        }
        let removed: BTreeSet<usize> = unmatched.into_values().flatten().collect();
        edits.removed = removed
            .into_iter()
            .map(|position| &old.statements[position])
            .collect();
        edits.is_rearranged = has_moves_that_matter(&old.statements, &kept_positions);

        match (&old.exports, &new.exports) {
            (Some(old), Some(new)) => {
                edits.other_exports = old.symmetric_difference(new).map(String::as_str).collect();
            }
            (None, None) => {}
            _ => edits.is_rearranged = true,
        }
        edits
    }

    /// Whether both versions decorate this function alike, so that only its signature differs.
    pub fn keeps_decoration_of(&self, function: &Summary) -> bool {
        let is_alike = |other: &&Summary| other.decoration_hash == function.decoration_hash;
        !function.decoration_hash.is_empty()
            && self.removed.iter().any(is_alike)
            && self.added.iter().any(is_alike)
    }
}

/// `positions` has the old place of each kept statement, in the new order.
///
/// Tests and inert definitions may move freely, unless two of them bind one name. So may imports of
/// plain modules, and those of a module that an earlier statement has loaded.
fn has_moves_that_matter(statements: &[Summary], positions: &[usize]) -> bool {
    let mut last_binding = HashMap::new();
    for &position in positions {
        for name in &statements[position].names {
            if last_binding.insert(name, position) > Some(position) {
                return true;
            }
        }
    }
    let mut old_order = positions.to_vec();
    old_order.sort_unstable();
    ordered_steps(statements, positions) != ordered_steps(statements, &old_order)
}

/// Names the statements whose order matters.
fn ordered_steps<'s>(statements: &'s [Summary], positions: &[usize]) -> Vec<&'s str> {
    // A default value or a class attribute takes whichever value a variable has at that point.
    let may_move = !reassigns_variable(statements);
    let mut loaded = HashSet::new();
    let mut steps = Vec::new();
    for statement in positions.iter().map(|&position| &statements[position]) {
        match statement.kind {
            Kind::Function | Kind::Class if may_move && is_inert(statement) => {}
            Kind::Test => {}
            Kind::Import if statement.names != ["*"] => {
                let source = statement.source.as_str();
                if !libraries::is_plain_module(source) && loaded.insert(source) {
                    steps.push(source);
                }
            }
            _ => steps.push(&statement.hash),
        }
    }
    steps
}

/// Whether the definition runs nothing. A base class keeps its subclasses in their order.
fn is_inert(definition: &Summary) -> bool {
    definition.callees.is_empty()
        && definition.calls_in_body.is_empty()
        && definition.bases.is_empty()
        && definition.writes.is_empty()
}

fn reassigns_variable(statements: &[Summary]) -> bool {
    let mut seen = HashSet::new();
    statements
        .iter()
        .filter(|statement| matches!(statement.kind, Kind::Assignment | Kind::Effect))
        .flat_map(|statement| &statement.names)
        .any(|name| !seen.insert(name))
}
