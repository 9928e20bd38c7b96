//! Finds the earlier tests that make a test fail, by running it after fewer and fewer of them.

mod result;
mod trials;

use std::path::Path;

use super::analysis::history::{PartHistory, first_failure};
use super::analysis::rerun::plan_for;
use super::analysis::search::{SearchResult, search};
use super::analysis::suspects::Suspects;
use super::earlier_run::{EarlierPart, EarlierRun};
use crate::error::{Diagnostic, Error, Result};
use crate::host::gpu::Simulated;
use crate::host::streams::eprint_line;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::syntax::nearest::{nearest, suggest};
use crate::results::journal::record::Settings;
use crate::run::session::stage_session::Session;
pub use result::{BisectResult, Finding};
use trials::{Trials, count_suspects};

const MAX_SUGGESTIONS: usize = 3;

/// `earlier_folder` is the folder of the run in which the test failed, as the user gave it.
///
/// Changes the project's `env` to what its file declared at the time of that run.
pub fn bisect(
    project: &mut Project,
    earlier_folder: &Path,
    test: &str,
    simulate_gpus: Option<&Simulated>,
) -> Result<BisectResult> {
    let earlier = EarlierRun::open(project, earlier_folder)?;
    if !earlier.plan.tests.contains_key(test) {
        return Err(unknown_test_error(&earlier.plan, test));
    }
    let Some(part) = part_of_first_failure(&earlier, test) else {
        return Ok(BisectResult::new(test, Finding::DidNotFail));
    };
    let (stage, settings) = part.restore(project, simulate_gpus)?;
    let settings = Settings {
        retries: Some(0),
        profiler: None,
        ..settings
    };
    let session = Session::new(project, stage, settings)?;
    find_culprits(&session, &earlier.plan, part, test)
}

fn unknown_test_error(plan: &Plan, test: &str) -> Error {
    let help = if plan.unimportable.iter().any(|entry| entry.id == test) {
        "it did not import, before any test ran".to_owned()
    } else {
        let ids = plan.tests.keys().map(String::as_str);
        let similar = nearest(test, ids, MAX_SUGGESTIONS);
        suggest(&similar, "give a whole id, as the report has it")
    };
    Diagnostic::new(format!("the plan of that run has no test `{test}`"))
        .help(help)
        .into()
}

/// The test may have failed in several parts, since a retry can run in another part.
fn part_of_first_failure<'e>(earlier: &'e EarlierRun, test: &str) -> Option<&'e EarlierPart> {
    let mut failures = Vec::new();
    for part in &earlier.parts {
        if let Some(failure) = first_failure(&part.journal, test) {
            failures.push((failure.at, part));
        }
    }
    let (_, part) = failures
        .into_iter()
        .min_by(|(a, _), (b, _)| a.total_cmp(b))?;
    Some(part)
}

fn find_culprits(
    session: &Session,
    plan: &Plan,
    part: &EarlierPart,
    test: &str,
) -> Result<BisectResult> {
    let history = PartHistory::of(plan, &part.journal);
    let suspects = Suspects::new(plan, &history.workers, test)
        .expect("a planned test that ended is in the history");
    let all_suspects: Vec<_> = (0..suspects.count()).collect();
    eprint_line(&format!(
        "[bisect] before it in part{}: {}",
        part.index,
        count_suspects(&suspects, &all_suspects)
    ));
    // Set-up runs once, for all the suites that any trial can need.
    let largest_trial = suspects.workers_for_trial(&all_suspects);
    session.prepare_without_collecting(plan_for(plan, part.index, &largest_trial))?;

    let mut trials = Trials::new(session, plan, part.index, test, &suspects)?;
    let search_result = search(
        suspects.count(),
        suspects.count_in_same_process(),
        |numbers| trials.fails_after(numbers),
    );
    let is_reproducible = matches!(
        search_result,
        Ok(SearchResult::Culprits(_) | SearchResult::FailsAlone)
    );
    if !is_reproducible {
        trials.remove_kept_results();
    }

    let mut result = BisectResult::of_search(test, search_result?, &suspects);
    result.trials = trials.count;
    if is_reproducible {
        result.command = Some(trials.repro_command());
        result.failure_reason = trials.last_failure_reason;
    }
    Ok(result)
}
