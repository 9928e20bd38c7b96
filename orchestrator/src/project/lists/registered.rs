//! Files that register themselves, as entries of test lists.

use super::condition::{Condition, Rule, Test};
use super::entry::{Action, Entry};
use super::test_db::{Block, Context, Lists};
use crate::project::python::registration::Registration;

impl Lists {
    /// Adds the test `id` to the registration's context, which has one block for each `hw` and `nightly`.
    pub fn register(&mut self, id: &str, registration: Registration) {
        let Registration {
            hw,
            context,
            nightly,
            est_time,
            disabled,
            location,
        } = registration;
        let term = |fact: &str, value| Rule {
            fact: fact.to_owned(),
            test: Test::Term(vec![value]),
            location: None,
        };
        let condition = Condition {
            rules: vec![term("hw", hw), term("nightly", nightly.to_string())],
        };
        let new = || Context {
            location: location.clone(),
            blocks: Vec::new(),
        };
        let blocks = &mut self.contexts.entry(context).or_insert_with(new).blocks;
        let alike = blocks
            .iter()
            .position(|block| block.is_registered() && block.condition == condition);
        let index = alike.unwrap_or_else(|| {
            blocks.push(Block {
                location: location.clone(),
                condition,
                entries: Vec::new(),
            });
            blocks.len() - 1
        });
        let reason = disabled.map(|reason| Vec::from_iter(reason.split_whitespace()).join(" "));
        blocks[index].entries.push(Entry {
            text: id.to_owned(),
            raw: reason
                .as_ref()
                .map_or_else(|| id.to_owned(), |reason| format!("{id} SKIP ({reason})")),
            scope: None,
            timeout: None,
            isolation: false,
            waiver: reason.map(|reason| {
                (
                    Action::Skip,
                    Some(reason).filter(|reason| !reason.is_empty()),
                )
            }),
            est_time: Some(est_time),
            location,
        });
    }
}

impl Block {
    /// Its entries are registrations, each in a file of its own, and not lines of a list.
    pub fn is_registered(&self) -> bool {
        self.entries
            .first()
            .is_some_and(|entry| entry.est_time.is_some())
    }
}
