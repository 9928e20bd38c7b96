//! Finds the recorded durations of tests that no longer exist. In doubt, a test counts as existing.

use std::collections::HashSet;

use super::catalog::Catalog;
use crate::project::config::stage::{Stage, StageConfig};
use crate::project::config::{Config, Suite};
use crate::runners::registry::runner_of;
use crate::runners::test_id::TestId;

/// Returns those of the `recorded` ids whose tests no longer exist.
///
/// `exists(suite, path)` tells whether the path exists under the suite's root.
pub fn stale_duration_ids<'r>(
    catalog: &Catalog,
    stage: &Stage,
    recorded: impl Iterator<Item = &'r String>,
    exists: impl Fn(&Suite, &str) -> bool,
) -> Vec<String> {
    let config = catalog.config;
    let deselected = deselected_ids(catalog);
    let existing_ids = catalog.tests.iter().map(|test| &test.id).chain(&deselected);
    let existing_ids_and_files: HashSet<_> = existing_ids
        .flat_map(|id| [id.as_str(), id.file()])
        .collect();
    let is_collection_conclusive = all_stages_collect_alike(config, &stage.config);

    let mut stale = Vec::new();
    for text in recorded {
        let id = TestId::in_project(config, text);
        if existing_ids_and_files.contains(id.as_str())
            || config.suite_of_command(text).is_some()
            || looks_like_selector(&id)
            || contains_tests(catalog, &id)
        {
            continue;
        }
        let is_stale = if existing_ids_and_files.contains(id.file()) {
            is_collection_conclusive
        } else {
            is_deleted_file(config, id.file(), &exists)
        };
        if is_stale {
            stale.push(text.clone());
        }
    }
    stale
}

/// The tests that exist, but that their suite's options leave out.
fn deselected_ids(catalog: &Catalog) -> Vec<TestId> {
    let mut ids = Vec::new();
    for (suite, collection) in catalog.collections {
        for name in &collection.collected.deselected {
            ids.push(TestId::new(&catalog.config.suites[suite], name));
        }
    }
    ids
}

/// Whether all stages that share this stage's durations file would collect the same tests from a
/// file. With other options, environment variables or hardware, a file can have other tests.
fn all_stages_collect_alike(config: &Config, stage: &StageConfig) -> bool {
    let has_file_per_gpu = config.durations.contains("{gpu}") || config.has_durations_in_store();
    config
        .stages
        .values()
        .filter(|other| !has_file_per_gpu || other.gpu == stage.gpu)
        .all(|other| {
            other.runner_inputs() == stage.runner_inputs() && has_same_hardware(other, stage)
        })
}

fn has_same_hardware(a: &StageConfig, b: &StageConfig) -> bool {
    a.gpu == b.gpu && a.device == b.device && a.gpus == b.gpus
}

/// A duration may be recorded for a whole entry that has options or several paths.
fn looks_like_selector(id: &TestId) -> bool {
    id.function().contains(" -") || id.contains(".py ")
}

/// Whether the id is really the name of a file, class or module that has tests.
fn contains_tests(catalog: &Catalog, id: &TestId) -> bool {
    catalog.starting_with(&format!("{id}::")).next().is_some()
}

/// A name without a dot may be that of a Rust binary, which cannot be looked up on disk.
fn is_deleted_file(config: &Config, file: &str, exists: &impl Fn(&Suite, &str) -> bool) -> bool {
    let has_file = |suite: &Suite| {
        runner_of(suite).names_are_paths()
            && file
                .strip_prefix(&suite.prefix)
                .is_some_and(|path| exists(suite, path))
    };
    file.contains('.') && !config.suites.values().any(has_file)
}
