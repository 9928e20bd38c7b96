//! The labels that `triage` has given, with their evidence.

use std::collections::HashSet;

use crate::host::text::one_line;
use crate::results::triage::{Triage, evidence_of, short_commit};

const MAX_TESTS_OF_A_GROUP: usize = 10;

pub fn render(triage: &Triage) -> String {
    let stages: HashSet<_> = triage.tests.iter().map(|test| &test.stage).collect();
    let mut text = String::new();
    for group in triage.groups() {
        for test in group.iter().take(MAX_TESTS_OF_A_GROUP) {
            text += &format!("{} {}", test.label.name(), one_line(&test.id));
            if stages.len() > 1 {
                text += &format!(" in {}", one_line(&test.stage));
            }
            text.push('\n');
        }
        if group.len() > MAX_TESTS_OF_A_GROUP {
            text += &format!("  and {} more\n", group.len() - MAX_TESTS_OF_A_GROUP);
        }
        text += &format!("  why: {}\n", one_line(&evidence_of(&group)));
        if let Some(evidence) = &group[0].commit_evidence {
            text += &format!("  commit: {}\n", one_line(evidence));
        }
    }
    let base = one_line(&short_commit(&triage.base));
    text + &format!("triage against {base}: {}\n", triage.describe())
}
