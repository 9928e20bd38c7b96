//! The contents of a project's test lists, and the selection of entries by facts and scopes.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::error::{Diagnostic, Location};
use crate::project::lists::condition::{Condition, MissingFact};
use crate::project::lists::entry::Entry;
use crate::project::lists::facts::Facts;
use crate::project::syntax::nearest::choices;

/// All the lists of a project, from list files and from registrations.
#[derive(Debug, Default)]
pub struct Lists {
    pub contexts: IndexMap<String, Context>,
    /// The test files that should register themselves but do not, by test id.
    pub unregistered: IndexMap<String, Location>,
}

/// One named list, such as `l0_b200`. A stage takes its entries from one context.
#[derive(Debug)]
pub struct Context {
    pub location: Location,
    pub blocks: Vec<Block>,
}

/// A condition, with the entries that run when it matches.
#[derive(Debug)]
pub struct Block {
    pub location: Location,
    pub condition: Condition,
    pub entries: Vec<Entry>,
}

impl Lists {
    pub fn context(&self, name: &str) -> Result<&Context, Diagnostic> {
        self.contexts.get(name).ok_or_else(|| {
            let help = choices(name, self.contexts.keys().map(String::as_str));
            Diagnostic::new(format!("no test list has the context `{name}`")).help(help)
        })
    }
}

/// The entries of the blocks that match the facts, in order. A repeated line is returned only once.
///
/// If `scopes` is given, the entries that are for any other scope are left out.
pub fn select<'a>(
    blocks: impl IntoIterator<Item = &'a Block>,
    facts: &Facts,
    missing_fact: MissingFact,
    scopes: Option<&[String]>,
) -> Vec<&'a Entry> {
    let mut selected = Vec::new();
    let mut seen_lines = HashSet::new();
    for block in blocks {
        if !block.condition.matches(facts, missing_fact) {
            continue;
        }
        for entry in &block.entries {
            let is_in_scope = match (&entry.scope, scopes) {
                (Some(scope), Some(scopes)) => scopes.contains(scope),
                _ => true,
            };
            if is_in_scope && seen_lines.insert(entry.raw.as_str()) {
                selected.push(entry);
            }
        }
    }
    selected
}
