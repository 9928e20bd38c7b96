//! Puts together the results that a suite's controller receives at the end of its session.

use crate::plan::format::Plan;
use crate::plan::select::catalog::suite_row_id;
use crate::project::config::Config;
use crate::results::verdict::sessions::SuiteRecordings;
use crate::results::verdict::{Outcome, Report};
use crate::runners::protocol::SessionResults;
use crate::runners::registry::runner_of;

/// `reports` has the plan and the report of each split. `is_whole` says that they cover every test
/// that was selected, so that totals such as coverage can be judged.
pub fn results_for_controller(
    config: &Config,
    suite_name: &str,
    recorded: &SuiteRecordings,
    reports: &[(&Plan, &Report)],
    is_whole_selection: bool,
) -> SessionResults {
    let suite = &config.suites[suite_name];
    let folders = recorded
        .folders
        .iter()
        .filter_map(|folder| std::path::absolute(folder).ok())
        .collect();
    let mut results = SessionResults {
        folders,
        is_whole_selection,
        lacks_results: runner_of(suite).imports_own_files(suite),
        ..SessionResults::default()
    };
    for (plan, report) in reports {
        add_failures(&mut results, config, suite_name, plan, report);
        // The plan lacks the tests of any file that failed to import in another split.
        results.lacks_results |= !plan.import_faults.is_empty();
    }
    results
}

/// Adds the suite's red tests and its expected failures, under the names that the runner knows.
fn add_failures(
    results: &mut SessionResults,
    config: &Config,
    suite: &str,
    plan: &Plan,
    report: &Report,
) {
    let prefix = &config.suites[suite].prefix;
    for row in &report.tests {
        let has_failed = row.outcome.is_red() || row.outcome == Outcome::Xfailed;
        if !has_failed || !belongs_to_suite(&row.id, suite, plan, config) {
            continue;
        }
        let name = row.id.strip_prefix(prefix).unwrap_or(&row.id).to_owned();
        if row.outcome.is_red() {
            results.lacks_results |= row.attempts == 0;
            let reason = row.reason.as_deref().unwrap_or(row.outcome.name());
            results.red.insert(name, reason.to_owned());
        } else {
            results.waived.push(name);
        }
    }
}

/// A row of a report that is not a planned test stands for an entry, a file, or a whole suite.
fn belongs_to_suite(id: &str, suite: &str, plan: &Plan, config: &Config) -> bool {
    match plan.tests.get(id) {
        Some(planned) => planned.suite == suite,
        None => id == suite_row_id(suite) || config.suites_for(id).contains(&suite),
    }
}
