//! Which recorded durations belong to tests that no longer exist. In doubt, a test exists.

use std::collections::HashSet;

use super::catalog::Catalog;
use crate::project::config::Suite;
use crate::project::config::stage::{Stage, StageConfig};
use crate::runners::registry::runner_of;
use crate::runners::test_id::TestId;

/// `exists(suite, path)` looks under the suite's root.
pub fn gone<'r>(
    catalog: &Catalog,
    stage: &Stage,
    recorded: impl Iterator<Item = &'r String>,
    exists: impl Fn(&Suite, &str) -> bool,
) -> Vec<String> {
    let config = catalog.config;
    let deselected = catalog.collections.iter().flat_map(|(suite, collection)| {
        collection
            .collected
            .deselected
            .iter()
            .map(move |name| TestId::new(&config.suites[suite], name))
    });
    let deselected: Vec<_> = deselected.collect();
    let ids = catalog.tests.iter().map(|test| &test.id).chain(&deselected);
    let seen: HashSet<_> = ids.flat_map(|id| [id.as_str(), id.file()]).collect();
    // Other options, variables or hardware can give a file other tests.
    let own = &stage.config;
    let shares_file = |gpu| gpu == &own.gpu || !config.durations.contains("{gpu}");
    let mut others = config
        .stages
        .values()
        .filter(|other| shares_file(&other.gpu));
    let all_collect_alike =
        others.all(|other| other.given() == own.given() && hardware(other) == hardware(own));

    let is_gone = |id: &&String| {
        let id = TestId::in_project(config, id);
        let file = id.file();
        let in_suite = |suite: &Suite| {
            file.strip_prefix(&suite.prefix)
                .is_some_and(|path| exists(suite, path))
        };
        let is_entry = id.function().contains(" -") || id.contains(".py ");
        match seen.contains(file) {
            _ if is_entry
                || seen.contains(id.as_str())
                || catalog.starting_with(&format!("{id}::")).next().is_some() =>
            {
                false
            }
            true => all_collect_alike,
            false => {
                file.contains('.')
                    && !config
                        .suites
                        .values()
                        .any(|suite| runner_of(suite).names_are_paths() && in_suite(suite))
            }
        }
    };
    recorded.filter(is_gone).cloned().collect()
}

fn hardware(stage: &StageConfig) -> impl Eq + '_ {
    (&stage.gpu, &stage.device, stage.gpus)
}
