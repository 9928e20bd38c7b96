//! Compares the top-level statements of two versions of a Python file.

use std::collections::{BTreeSet, HashMap};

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
/// Tests and undecorated definitions may move freely, and imports may be sorted, unless two of them bind one name.
fn has_moves_that_matter(statements: &[Summary], positions: &[usize]) -> bool {
    let mut last_binding = HashMap::new();
    let mut last_fixed = None;
    let mut last_of_any = None;
    for &position in positions {
        let statement = &statements[position];
        for name in &statement.names {
            if last_binding.insert(name, position) > Some(position) {
                return true;
            }
        }
        let latest_before = match statement.kind {
            Kind::Function | Kind::Class if statement.callees.is_empty() => continue,
            Kind::Test => continue,
            Kind::Import if statement.names != ["*"] => last_fixed,
            _ => {
                last_fixed = Some(position);
                last_of_any
            }
        };
        if latest_before > Some(position) {
            return true;
        }
        last_of_any = last_of_any.max(Some(position));
    }
    false
}
