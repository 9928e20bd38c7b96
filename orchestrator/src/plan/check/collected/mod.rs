//! Checks entries, waivers and settings against the tests that the runners have collected.
//!
//! Stages that collect the same tests form a group, and `group.rs` holds a group's collections.
//! Each other file finds one family of mistakes.

mod entries;
mod group;
mod ids;
mod partitions;
mod settings;
mod timeouts;
mod unlisted;
mod waivers;

pub use group::{CollectedGroup, Collections, function_and_class_names, python_files};
pub use ids::is_confirmed_by;
pub use partitions::part_filters;
pub use settings::KnownTests;

use super::finding::Finding;
use super::input::CheckInput;
use crate::project::python::sources::Sources;
use group::GroupCatalogs;

/// Runs all the checks of this folder, except those of [`KnownTests`].
pub fn check(input: &CheckInput, groups: &[CollectedGroup], sources: &Sources) -> Vec<Finding> {
    let groups: Vec<_> = groups
        .iter()
        .map(|group| GroupCatalogs::new(input.config, group))
        .collect();

    let checked_entries = entries::check(input, &groups);
    let mut findings = checked_entries.findings;
    for group in &groups {
        findings.extend(ids::check(input, group));
    }
    findings.extend(waivers::check(input, &groups, sources));
    findings.extend(timeouts::check(input, &groups));

    // A test in a partition gap has its finding, and must not be reported as unlisted too.
    let mut accounted_ids = checked_entries.selected_ids;
    for gap in partitions::gaps(input, &groups) {
        findings.push(gap.finding());
        accounted_ids.extend(gap.ids);
    }
    if input.is_whole_project {
        findings.extend(unlisted::tests(input, &groups, &accounted_ids, sources));
        findings.extend(unlisted::broken_files(input, &groups));
    }
    findings
}
