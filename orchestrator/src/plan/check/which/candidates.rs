//! Rules out the stages that cannot hold the wanted test, because collecting a stage is slow.

use crate::plan::check::input::{StageWithEntries, group_by_collection};
use crate::project::config::Config;
use crate::project::lists::entry::Entry;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// Returns the stages to search, in groups that one collection can serve.
///
/// `is_file(suite, path)` tells whether a file exists under a suite's root.
pub fn stages_to_collect<'s>(
    config: &Config,
    stages: &'s [StageWithEntries],
    text: &str,
    is_file: impl Fn(&str, &str) -> bool,
) -> Vec<Vec<&'s StageWithEntries>> {
    let mut candidates: Vec<_> = stages
        .iter()
        .filter(|stage| may_hold_test(config, stage, text, &is_file))
        .collect();
    if candidates.is_empty() {
        // No stage can hold the test, but their collections still supply similar ids to suggest.
        candidates = stages.iter().collect();
    }

    let mut groups = Vec::new();
    for group in group_by_collection(config, candidates) {
        // A stage with a context collects the listed paths, and one without collects whole suites.
        let (without_context, with_context): (Vec<_>, Vec<_>) =
            group.into_iter().partition(|stage| stage.takes_all_tests());
        groups.push(with_context);
        groups.push(without_context);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// This is false only if the text names a Python file that none of the stage's entries can reach.
fn may_hold_test(
    config: &Config,
    stage: &StageWithEntries,
    text: &str,
    is_file: &impl Fn(&str, &str) -> bool,
) -> bool {
    let file = path_of(text);
    let names_one_file = file.ends_with(".py") && !file.contains(['*', '[']);
    if stage.takes_all_tests() || !names_one_file {
        return true;
    }
    stage.listed_entries().iter().any(|entry| {
        entry.text.contains(file) || lists_folder_that_may_hold(config, entry, file, is_file)
    })
}

fn lists_folder_that_may_hold(
    config: &Config,
    entry: &Entry,
    file: &str,
    is_file: &impl Fn(&str, &str) -> bool,
) -> bool {
    for suite_name in config.suites_for(&entry.text) {
        let suite = &config.suites[suite_name];
        let runner = runner_of(suite);
        if !runner.names_are_paths() {
            continue;
        }
        let file_in_suite = file.strip_prefix(&suite.prefix).unwrap_or(file);
        let query = runner.parse_entry(suite, &entry.text).unwrap_or_default();
        for glob in query.globs.values() {
            if glob.match_around(file_in_suite).is_some() || !is_file(suite_name, file_in_suite) {
                return true;
            }
        }
        for path in &query.paths {
            let is_folder = !path_of(path).ends_with(".py");
            if !is_folder {
                continue;
            }
            // If no such file exists, the text may be just the end of a path in any folder.
            if runner.covers(path, file_in_suite) || !is_file(suite_name, file_in_suite) {
                return true;
            }
        }
    }
    false
}
