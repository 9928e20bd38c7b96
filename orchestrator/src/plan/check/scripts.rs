//! Files that register themselves, and files that run as scripts.

use std::collections::{HashMap, HashSet};

use super::finding::{Code, Finding, some_of};
use super::subject::{Subject, all_entries};
use crate::project::lists::entry::{Action, Entry};
use crate::project::lists::test_db::Block;
use crate::project::python::entry_point::EntryPoint;
use crate::project::python::sources::{Seen, Sources};

/// A stage with no context runs files without their registering.
pub fn unregistered(subject: &Subject) -> Vec<Finding> {
    if subject.stages.iter().any(|one| one.entries.is_none()) {
        return Vec::new();
    }
    let listed: HashSet<_> = all_entries(subject.lists)
        .map(|entry| &entry.text)
        .collect();
    let help =
        "call register_*_ci by its bare name at the top level, or narrow the suite's `registered`";
    let files = subject
        .lists
        .unregistered
        .iter()
        .filter(|(id, _)| !listed.contains(id));
    files
        .map(|(_, file)| Code::UnlistedTest.at(file, "has no registration, so it never runs", help))
        .collect()
}

/// For a block of registrations that no stage selects. A disabled one is not meant to run.
pub fn unreached(context: &str, block: &Block) -> Vec<Finding> {
    let terms: Vec<_> = block
        .condition
        .rules
        .iter()
        .map(|rule| format!("{} {}", rule.fact, rule.test))
        .collect();
    let message = format!(
        "no stage reaches this registration: context `{context}`, {}",
        terms.join(", ")
    );
    let help = "correct the registration, or add a stage with this `context` and these `facts`";
    let enabled = block.entries.iter().filter(|entry| !is_skipped(entry));
    enabled
        .map(|entry| Code::UnreachableBlock.at(&entry.location, &message, help))
        .collect()
}

fn is_skipped(entry: &Entry) -> bool {
    matches!(entry.waiver, Some((Action::Skip, _)))
}

/// Of the scripts that are meant to run.
pub fn entry_points(subject: &Subject, sources: &Sources) -> Vec<Finding> {
    let mut enabled = HashMap::<&str, bool>::new();
    subject
        .entries()
        .for_each(|entry| *enabled.entry(&entry.text).or_default() |= !is_skipped(entry));
    let (waivers, mut findings) = (subject.waivers.for_scopes(&[]), Vec::new());
    for ((suite, path), seen) in sources {
        let Seen::Python { outline, .. } = seen else {
            continue;
        };
        let Some(EntryPoint {
            idle,
            guard,
            unrun,
            called_by_hand,
        }) = &outline.entry_point
        else {
            continue;
        };
        let id = format!("{}{path}", subject.config.suites[suite].prefix);
        let waived = waivers
            .for_entry(&id)
            .is_some_and(|waiver| waiver.action == Action::Skip);
        if waived
            || !enabled
                .get(&*id)
                .copied()
                .unwrap_or(!subject.lists.unregistered.contains_key(&id))
        {
            continue;
        }
        let help = "under `if __name__ == \"__main__\":`, call `sys.exit(pytest.main([__file__]))`";
        if *idle {
            let names = some_of(unrun.iter().map(|(name, _)| name.as_str()), 5);
            let lost = if names.is_empty() {
                "no test".to_owned()
            } else {
                format!("none of its tests: {names}")
            };
            let place = guard
                .clone()
                .unwrap_or_else(|| subject.place(suite, path, 1));
            findings.push(Code::NoEntryPoint.at(
                &place,
                format!("`python {path}` runs {lost}"),
                help,
            ));
            continue;
        }
        for (tests, how) in [
            (unrun, "never runs"),
            (called_by_hand, "never runs the parameters of"),
        ] {
            let finding = |(name, place): &(String, _)| {
                Code::UnrunTest.at(place, format!("`__main__` {how} `{name}`"), help)
            };
            findings.extend(tests.iter().map(finding));
        }
    }
    findings
}
