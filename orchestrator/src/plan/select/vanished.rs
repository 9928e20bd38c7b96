//! The red tests of an earlier run that `--failed` cannot run again. Without them, green would say that they pass.

use std::collections::BTreeSet;

use super::narrow::{Narrowing, names, row_names};
use super::selection::{Blocked, Selection};
use crate::error::Diagnostic;
use crate::runners::test_id::{TestId, name_covers};

const MOST_NAMED: usize = 50;

pub fn refuse_vanished(
    narrowing: &Narrowing,
    selection: &Selection,
    stage: &str,
) -> Result<(), Diagnostic> {
    let Some(red) = narrowing
        .failed
        .as_ref()
        .filter(|_| narrowing.earlier_stage.is_some())
    else {
        return Ok(());
    };
    let is_wanted = |name: &&str| {
        narrowing.tests.is_empty()
            || narrowing
                .tests
                .iter()
                .any(|test| names(test, &TestId::guess(name)))
    };
    let mut vanished: BTreeSet<_> = red.iter().map(String::as_str).filter(is_wanted).collect();
    for name in selection.tests.iter().flat_map(row_names) {
        vanished.remove(&*name);
    }
    vanished.retain(|name| {
        !selection
            .blocked
            .iter()
            .any(|blocked| answers_for(blocked, name))
    });
    if vanished.is_empty() {
        return Ok(());
    }
    let mut message =
        format!("--failed: these were red, and stage {stage} no longer collects them:");
    message.extend(
        vanished
            .iter()
            .take(MOST_NAMED)
            .map(|name| format!("\n  {}", name.replace(char::is_control, " "))),
    );
    if vanished.len() > MOST_NAMED {
        message += &format!("\n  and {} more", vanished.len() - MOST_NAMED);
    }
    Err(Diagnostic::new(message).help(
        "give the same words after `--`, and the same variables, as that run had\n\
         if they are gone for good, choose among the others with --test, or run the whole stage",
    ))
}

/// A file that fails to import is red in place of its tests. One that skips itself answers only for its own row.
fn answers_for(blocked: &Blocked, name: &str) -> bool {
    let mut files = blocked.by.iter();
    blocked.id == name
        || files.any(|(file, one)| {
            file == name || !one.skipped && (one.node.is_empty() || name_covers(file, name))
        })
}
