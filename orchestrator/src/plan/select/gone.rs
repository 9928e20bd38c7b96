//! Which recorded durations belong to tests that no longer exist. In doubt, a test exists.

use std::collections::HashSet;

use super::catalog::Catalog;
use crate::project::config::stage::{Stage, StageConfig};
use crate::project::config::{Runner, Suite};
use crate::runners::groups;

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
            .map(move |name| format!("{}{name}", config.suites[suite].prefix))
    });
    let deselected: Vec<_> = deselected.collect();
    let ids = catalog.tests.iter().map(|test| &test.id).chain(&deselected);
    let seen: HashSet<_> = ids.flat_map(|id| [id, groups::file(id)]).collect();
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
        let file = groups::file(id);
        let in_suite = |suite: &Suite| {
            file.strip_prefix(&suite.prefix)
                .is_some_and(|path| exists(suite, path))
        };
        let is_entry = groups::function(id).contains(" -") || id.contains(".py ");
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
                        .any(|suite| suite.runner != Runner::Nextest && in_suite(suite))
            }
        }
    };
    recorded.filter(is_gone).cloned().collect()
}

fn hardware(stage: &StageConfig) -> impl Eq + '_ {
    (&stage.gpu, &stage.device, stage.gpus)
}
