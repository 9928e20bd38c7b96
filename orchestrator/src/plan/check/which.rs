//! The stages that run a test.

use serde::Serialize;

use super::subject::Staged;
use crate::error::Diagnostic;
use crate::plan::select::catalog::Catalog;
use crate::plan::select::narrow::Narrowing;
use crate::plan::select::selection::Selection;
use crate::plan::stage::{Parts, Planner};
use crate::project::config::Config;
use crate::project::durations::Durations;
use crate::project::lists::entry::Entry;
use crate::project::lists::waivers::Waivers;
use crate::project::syntax::nearest::nearest;
use crate::project::syntax::pattern::Pattern;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;
use crate::runners::test_id::{TestId, name_covers};

/// How well a text names a test. Only the best kind of match counts, so that `test_1` is not also `test_10`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The test, or a function, class, file or folder that holds it.
    Whole,
    Part,
}

#[derive(Serialize)]
pub struct Hit {
    pub id: TestId,
    pub stage: String,
    pub waived: bool,
    pub reason: Option<String>,
}

pub fn fit(text: &str, id: &TestId) -> Option<Fit> {
    if id.is_covered_by(text.trim_end_matches('/')) {
        return Some(Fit::Whole);
    }
    Pattern::new(format!("*{text}*"))
        .matches(id)
        .then_some(Fit::Part)
}

/// False only where the text names a Python file that no entry reaches. `is_file(suite, path)` looks on disk.
pub fn could_hold(
    config: &Config,
    one: &Staged,
    text: &str,
    is_file: impl Fn(&str, &str) -> bool,
) -> bool {
    let file = path_of(text);
    let Some(entries) = one
        .entries
        .as_ref()
        .filter(|_| file.ends_with(".py") && !file.contains(['*', '[']))
    else {
        return true;
    };
    let in_suite = |entry: &Entry, name: &str| {
        let suite = &config.suites[name];
        let own = file.strip_prefix(&suite.prefix).unwrap_or(file);
        let holds = |path: &String| {
            !path_of(path).ends_with(".py")
                && (runner_of(suite).covers(path, own) || !is_file(name, own))
        };
        let paths = runner_of(suite)
            .parse_entry(suite, &entry.text)
            .unwrap_or_default()
            .paths;
        runner_of(suite).names_are_paths() && paths.iter().any(holds)
    };
    let reaches = |entry: &Entry| {
        config
            .suites_for(&entry.text)
            .into_iter()
            .any(|suite| in_suite(entry, suite))
    };
    entries
        .iter()
        .any(|entry| entry.text.contains(file) || reaches(entry))
}

/// The matching tests of a stage, each in its split. What keeps the stage from running goes to `troubles`.
pub fn search(
    catalog: &Catalog,
    one: &Staged,
    (waivers, durations): (&Waivers, &Durations),
    text: &str,
    troubles: &mut Vec<Diagnostic>,
) -> Vec<Hit> {
    let wrong = |entry, problem| troubles.push(catalog.explain(entry, &problem, false));
    let selection = &Selection::leniently(catalog, one.entries.as_deref(), wrong);
    let broken = selection.blocked.iter().flat_map(|blocked| &blocked.by);
    let hiding = broken.filter(|(file, one)| {
        one.node.is_empty() || name_covers(file, text) || fit(text, &TestId::guess(file)).is_some()
    });
    troubles.extend(hiding.map(|(file, one)| {
        Diagnostic::new(format!("{file} yields no tests here: {}", one.reason))
    }));
    let mut hits = Vec::new();
    if selection
        .tests
        .iter()
        .all(|test| fit(text, test.id).is_none())
    {
        return hits;
    }
    for stage in catalog
        .config
        .split_stages()
        .iter()
        .filter(|split| split.base == one.stage.base)
    {
        let (narrowing, reusable) = (&Narrowing::default(), &Default::default());
        let planner = Planner {
            stage,
            catalog,
            selection,
            waivers,
            durations,
            narrowing,
            reusable,
        };
        let Ok(plan) = planner
            .plan(Parts::Exactly(1))
            .map_err(|errors| troubles.extend(errors))
        else {
            continue;
        };
        let running = plan.tests.keys().map(|id| (id, None));
        let waived = plan.waived.iter().map(|waived| (&waived.id, Some(waived)));
        for (id, waiver) in running.chain(waived) {
            let id = plan.test_id(id);
            if fit(text, &id).is_some() {
                hits.push(Hit {
                    id,
                    stage: stage.name.clone(),
                    waived: waiver.is_some(),
                    reason: waiver.and_then(|waiver| waiver.reason.clone()),
                });
            }
        }
    }
    hits
}

/// The ids nearest to a text, which may be only a function's or a file's name.
pub fn nearest_ids<'i>(text: &str, ids: &[&'i TestId]) -> Vec<&'i str> {
    let text = text.replace('*', "");
    let comparable_part = |id: &'i TestId| {
        if text.contains("::") {
            id.as_str()
        } else if text.contains(['.', '/']) {
            id.file()
        } else {
            id.scopes().last().unwrap_or(id.file())
        }
    };
    let near = nearest(&text, ids.iter().copied().map(comparable_part), 3);
    let first_with_part = |part| ids.iter().copied().find(|id| comparable_part(id) == part);
    near.into_iter()
        .filter_map(first_with_part)
        .map(TestId::as_str)
        .collect()
}
