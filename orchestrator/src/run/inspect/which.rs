//! Collects the stages that may hold a test, and searches them for `ci-run which`.

use super::collect::collect_for_stages;
use super::stages::{all_stages, with_entries};
use crate::error::{Error, Result};
use crate::plan::check::input::StageWithEntries;
use crate::plan::check::which::{Answer, Search, stages_to_collect};
use crate::plan::select::catalog::Catalog;
use crate::project::Project;
use crate::results::store::use_snapshot_if_available;

/// Finds the stages that run the tests that match `text`. A stage that cannot be collected becomes
/// a problem in the answer, and the other stages are still searched.
pub fn find_stages(project: &Project, text: &str) -> Result<Answer> {
    let lists = project.lists()?;
    let stages = with_entries(project, all_stages(project)?, &lists);
    let waivers = project.waivers()?;

    let mut search = Search::new(text, &waivers);
    for stage in &stages {
        if let Some(context) = stage.context()
            && let Err(error) = lists.context(context)
        {
            search.add_problem(stage, error.message);
        }
    }
    let is_file = |suite: &str, path: &str| project.path_in_suite(suite, path).is_file();
    for group in stages_to_collect(&project.config, &stages, text, is_file) {
        collect_and_search(project, &group, &mut search)?;
    }
    Ok(search.finish(&project.config))
}

/// Collects once for all the stages, and searches each of them.
fn collect_and_search(
    project: &Project,
    stages: &[&StageWithEntries],
    search: &mut Search,
) -> Result<()> {
    let stage_names: Vec<_> = stages.iter().map(|stage| stage.name()).collect();
    tracing::debug!(stages = ?stage_names, "collecting to search for a test");
    let collections = match collect_for_stages(project, stages) {
        Ok(collections) => collections,
        Err(error @ (Error::Input(_) | Error::Failed(_))) => {
            return handle_failed_collection(project, stages, &error, search);
        }
        Err(error) => return Err(error),
    };

    let catalog = Catalog::new(&project.config, &collections);
    search.add_collected(&catalog);
    use_snapshot_if_available(project);
    for stage in stages {
        match project.durations(&stage.definition) {
            Ok(recorded) => {
                let durations = recorded.with_estimates(stage.entries.as_deref());
                search.search_stage(&catalog, stage, &durations);
            }
            Err(error) => search.add_problem(stage, error.message()),
        }
    }
    Ok(())
}

/// Retries each of several stages alone, because only some of them may need the suite that failed.
fn handle_failed_collection(
    project: &Project,
    stages: &[&StageWithEntries],
    error: &Error,
    search: &mut Search,
) -> Result<()> {
    if let [stage] = stages {
        search.add_problem(stage, error.message());
        return Ok(());
    }
    for stage in stages {
        collect_and_search(project, &[stage], search)?;
    }
    Ok(())
}
