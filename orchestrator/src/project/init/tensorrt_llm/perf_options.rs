//! Gives a stage the options that upstream's performance tests need.

use super::facts::facts_of;
use crate::project::init::proposed_stage::ProposedStage;
use crate::project::lists::condition::MissingFact;
use crate::project::lists::test_db::{Lists, select};

const PERF_FOLDER: &str = "perf/";
const PERF_SANITY_TEST: &str = "perf/test_perf_sanity.py";
/// No file defines this test. With `--perf`, the conftest makes one for each such line that it
/// finds in the file of `--test-list`.
const GENERATED_TEST: &str = "perf/test_perf.py::test_perf[";

/// Changes nothing unless the stage selects a test under `perf/`.
pub fn add_perf_options(stage: &mut ProposedStage, lists: &Lists) {
    let config = &mut stage.config;
    let Some(context) = config
        .context
        .as_ref()
        .and_then(|name| lists.contexts.get(name))
    else {
        return;
    };
    let entries = select(
        &context.blocks,
        &facts_of(config),
        MissingFact::Passes,
        None,
    );
    let selects = |start: &str| entries.iter().any(|entry| entry.text.starts_with(start));
    if !selects(PERF_FOLDER) {
        return;
    }

    let args = config.suite_args.entry("integration".into()).or_default();
    args.push("--output-dir={artifacts}".into());
    if selects(GENERATED_TEST) {
        let options = [
            "--perf",
            "--perf-log-formats=csv",
            "--test-list={test_list}",
        ];
        args.extend(options.map(String::from));
        let note = "Jenkins also runs sanity_perf_check.py on the results, and ci-run does not";
        stage.comment.get_or_insert(note.into());
    }
    if config.nodes.is_some() && selects(PERF_SANITY_TEST) {
        let note = "add to `env` the variables that submit.py takes from each test's YAML file";
        stage.comment.get_or_insert(note.into());
    }
    // The tests read this variable, to see whether a regression fails the stage.
    config.env.insert("stageName".into(), stage.name.clone());
}
