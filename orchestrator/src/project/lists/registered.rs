//! Turns registrations, such as SGLang's `register_cuda_ci(...)` calls, into entries of test lists.

use super::condition::{Condition, Predicate, Rule};
use super::entry::{Action, Entry, InlineWaiver};
use super::test_db::{Block, Context, Lists};
use crate::error::Location;
use crate::project::python::registration::Registration;

impl Lists {
    /// Adds the test `id` to the context for which it registers. That context gets one block for
    /// each combination of `hw` and `nightly`.
    pub fn register(&mut self, id: &str, registration: Registration) {
        let entry = entry_for(id, &registration);
        let condition = Condition {
            rules: vec![
                fact_equals("hw", registration.hw),
                fact_equals("nightly", registration.nightly.to_string()),
            ],
        };
        let context = self
            .contexts
            .entry(registration.context)
            .or_insert_with(|| Context {
                location: registration.location.clone(),
                blocks: Vec::new(),
            });
        add_to_block(context, condition, entry, registration.location);
    }
}

impl Block {
    /// Whether the block's entries are registrations, each located in its own test file, rather
    /// than lines of a list.
    pub fn is_registered(&self) -> bool {
        self.entries
            .first()
            .is_some_and(|entry| entry.est_time.is_some())
    }
}

/// Adds the entry to the block of registrations that has this condition, or else to a new block.
fn add_to_block(context: &mut Context, condition: Condition, entry: Entry, location: Location) {
    let existing = context
        .blocks
        .iter_mut()
        .find(|block| block.is_registered() && block.condition == condition);
    match existing {
        Some(block) => block.entries.push(entry),
        None => context.blocks.push(Block {
            location,
            condition,
            entries: vec![entry],
        }),
    }
}

fn fact_equals(fact: &str, value: String) -> Rule {
    Rule {
        fact: fact.to_owned(),
        predicate: Predicate::Term(vec![value]),
        location: None,
    }
}

/// A disabled registration gives the same entry as the line `ID SKIP (reason)` in a list.
fn entry_for(id: &str, registration: &Registration) -> Entry {
    let mut entry = Entry {
        text: id.to_owned(),
        raw: id.to_owned(),
        scope: None,
        timeout: None,
        isolation: false,
        waiver: None,
        est_time: Some(registration.est_time),
        location: registration.location.clone(),
    };
    if let Some(reason) = &registration.disabled {
        let reason = collapse_whitespace(reason);
        entry.raw = format!("{id} SKIP ({reason})");
        let reason = (!reason.is_empty()).then_some(reason);
        entry.waiver = Some(InlineWaiver {
            action: Action::Skip,
            reason,
        });
    }
    entry
}

fn collapse_whitespace(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    words.join(" ")
}
