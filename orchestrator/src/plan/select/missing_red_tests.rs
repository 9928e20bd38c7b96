//! Refuses `--failed` if the stage no longer has some of the earlier run's red tests.
//!
//! A green run without those tests would wrongly suggest that they pass now.

use std::collections::BTreeSet;

use super::narrow::{Narrowing, possible_row_ids};
use super::selection::{IncompleteEntry, Selection};
use crate::error::Diagnostic;
use crate::runners::test_id::TestId;

/// The error lists at most this many tests.
const MAX_LISTED: usize = 50;

/// Fails if a red row that the flags ask for matches nothing in the selection.
pub fn refuse_missing_red_tests(
    narrowing: &Narrowing,
    selection: &Selection,
    stage_name: &str,
) -> Result<(), Diagnostic> {
    let Some(red_rows) = &narrowing.failed else {
        return Ok(());
    };
    if narrowing.earlier_stage.is_none() {
        return Ok(());
    }

    let mut missing: BTreeSet<&str> = red_rows
        .iter()
        .map(String::as_str)
        .filter(|row_id| narrowing.patterns_keep(&TestId::guess(row_id)))
        .collect();
    for row_id in selection.tests.iter().flat_map(possible_row_ids) {
        missing.remove(&*row_id);
    }
    for entry in &selection.incomplete_entries {
        missing.retain(|row_id| !accounts_for(entry, row_id));
    }

    if missing.is_empty() {
        Ok(())
    } else {
        Err(missing_tests_error(&missing, stage_name))
    }
}

/// A file that fails to import is red in place of its tests, so it accounts for their rows. A file
/// that skips itself accounts only for its own row.
fn accounts_for(entry: &IncompleteEntry, row_id: &str) -> bool {
    if entry.id == row_id {
        return true;
    }
    entry.uncollected.iter().any(|file| {
        file.name == row_id || (file.could_contain(row_id) && !file.uncollected.skipped)
    })
}

fn missing_tests_error(missing: &BTreeSet<&str>, stage_name: &str) -> Diagnostic {
    let mut message =
        format!("--failed: these were red, and stage {stage_name} no longer collects them:");
    for row_id in missing.iter().take(MAX_LISTED) {
        message += &format!("\n  {}", row_id.replace(char::is_control, " "));
    }
    if missing.len() > MAX_LISTED {
        message += &format!("\n  and {} more", missing.len() - MAX_LISTED);
    }
    Diagnostic::new(message).help(
        "give the same arguments after `--`, and the same environment variables, as that run had\n\
         if they are gone for good, choose among the others with --test, or run the whole stage",
    )
}
