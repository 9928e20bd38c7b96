//! Judges the sessions of a stage whose parts ran apart, by giving all results to a new controller.

use std::collections::{BTreeMap, BTreeSet};

use super::controller_output::{session_faults, show_controller_output, skipped_checks_warning};
use super::results::results_for_controller;
use super::split::SplitResults;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::project::disk::git;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::plan_with_amendments;
use crate::results::journal::record::{Begin, Settings};
use crate::results::verdict::Outcome;
use crate::results::verdict::sessions::{self, SuiteRecordings};
use crate::run::session::stage_session::Session;
use crate::run::worker::controller::{Controller, SessionEnd};
use crate::run::worker::part_resources::WorkerSpec;
use crate::runners::protocol::ControllerSettings;

/// One suite's session, put together from the results of all splits.
struct SuiteSession<'s> {
    suite: &'s str,
    recorded: &'s SuiteRecordings,
    splits: &'s [SplitResults],
    /// The splits have the results of every test of the stage.
    is_whole: bool,
}

/// Judges each session that no run has judged as a whole. The last split's report gets the faults.
///
/// `project` is the checkout on this machine, if there is one. A session that cannot be judged is
/// an error if all results are there and it has a check such as a coverage floor. Otherwise its
/// fault has the severity `if_unable`.
pub fn judge_stage_sessions(
    project: Option<&Project>,
    splits: &mut [SplitResults],
    has_all_splits: bool,
    if_unable: Severity,
) {
    let journals = || splits.iter().flat_map(|split| &split.journals);
    let judged_by_runs: BTreeSet<_> = journals()
        .flat_map(sessions::fully_concluded_suites)
        .collect();
    let mut unjudged: BTreeMap<_, _> = sessions::recordings_by_suite(journals());
    unjudged.retain(|suite, _| !judged_by_runs.contains(suite.as_str()));
    let is_whole = has_all_splits && splits.iter().all(has_run_all_its_tests);

    let mut faults = Vec::new();
    let mut judged_all_here = !unjudged.is_empty() && judged_by_runs.is_empty();
    for (suite, recorded) in &unjudged {
        let session = SuiteSession {
            suite,
            recorded,
            splits,
            is_whole,
        };
        match session.judge(project) {
            Ok(session_faults) => faults.extend(session_faults),
            Err(error) => {
                faults.push(session.unable_to_judge(&error, if_unable));
                judged_all_here = false;
            }
        }
        let remedy = "a pipeline applies it to all splits";
        if !has_all_splits && let Some(warning) = skipped_checks_warning(suite, recorded, remedy) {
            faults.push(warning);
        }
    }

    // A verdict on all results replaces what each part made of its own share.
    if judged_all_here {
        for split in splits.iter_mut() {
            split.report.drop_session_verdicts_of_parts();
        }
    }
    if let Some(last) = splits.last_mut() {
        last.report.add_faults(faults);
    }
}

fn has_run_all_its_tests(split: &SplitResults) -> bool {
    split.plan.reused.is_empty() && !split.report.totals.contains_key(&Outcome::NotRun)
}

impl SuiteSession<'_> {
    fn judge(&self, project: Option<&Project>) -> Result<Vec<Fault>> {
        let session = self.open_session(project)?;
        let mut end = self.run_controller(&session)?;
        // A fresh checkout may get its Python from `setup`. That is worth its time only if the
        // verdict depends on it.
        let has_setup = !session.project.config.suites[self.suite].setup.is_empty()
            || !session.stage.config.setup.is_empty();
        if end.problems.is_err() && self.has_checks() && has_setup {
            session.set_up(|name| name == self.suite)?;
            end = self.run_controller(&session)?;
        }
        show_controller_output(&end.output);
        if let Err(failure) = &end.problems {
            return Err(Error::Failed(format!("pytest {failure}")));
        }
        let last_split = &self.splits[self.splits.len() - 1];
        Ok(session_faults(&session, self.suite, &end, &last_split.out))
    }

    /// Whether the project has a check on the whole session, such as a coverage floor.
    fn has_checks(&self) -> bool {
        !self.recorded.gates.is_empty()
    }

    /// Opens a session with the parts' settings. That takes a checkout which has their stage and
    /// suite, and is at their commit.
    fn open_session<'p>(&self, project: Option<&'p Project>) -> Result<Session<'p>> {
        let first_journal = self.splits.iter().find_map(|split| split.journals.first());
        let begin = &first_journal.expect("a worker has a journal").begin;
        let no_checkout =
            || Error::Failed("that takes a checkout of the project, with its Python".into());
        let project = project.ok_or_else(no_checkout)?;
        let stage = project.stage(Some(&begin.stage));
        let stage = stage.map_err(|_| no_checkout())?;
        if !project.config.suites.contains_key(self.suite) {
            return Err(no_checkout());
        }
        check_same_commit(project, begin)?;
        let settings = Settings {
            simulate_gpus: None,
            ..begin.settings.clone()
        };
        Session::new(project, stage, settings)
    }

    /// Starts a controller that has no workers, and gives it the recorded results.
    fn run_controller(&self, session: &Session) -> Result<SessionEnd> {
        let plans: Vec<_> = self
            .splits
            .iter()
            .map(|split| plan_with_amendments(&split.plan, &split.journals))
            .collect();
        let reports: Vec<_> = plans
            .iter()
            .zip(self.splits)
            .map(|(plan, split)| (plan.as_ref(), &split.report))
            .collect();
        let paths = plans.iter().find_map(|plan| plan.suites.get(self.suite));
        let workers = WorkerSpec {
            suite: self.suite.to_owned(),
            paths: paths.cloned().unwrap_or_default(),
            files: plans[0].named_files.get(self.suite).cloned(),
            part_count: plans.iter().map(|plan| plan.partition.parts.len()).sum(),
            ..WorkerSpec::default()
        };
        let controller_settings = ControllerSettings {
            live_parts: 0,
            writes_reports: true,
            clears_folders: false,
        };
        let config = &session.project.config;
        let results =
            results_for_controller(config, self.suite, self.recorded, &reports, self.is_whole);
        let controller = Controller::start(session, &workers, controller_settings)?;
        Ok(controller.end_session(results, session.timeout()))
    }

    fn unable_to_judge(&self, error: &Error, default_severity: Severity) -> Fault {
        let severity = if self.is_whole && self.has_checks() {
            Severity::Error
        } else {
            default_severity
        };
        let mut checks: Vec<_> = self.recorded.gates.iter().map(String::as_str).collect();
        checks.push("session hooks");
        let message = format!(
            "suite {}: its {} could not see all results: {}",
            self.suite,
            checks.join(" and "),
            error.message()
        );
        Fault::new(FaultCode::Controller, severity, message)
    }
}

/// Passes if either commit is unknown.
fn check_same_commit(project: &Project, begin: &Begin) -> Result<()> {
    if let Some(here) = git::checkout(&project.root)
        && let Some(tested) = &begin.commit
        && here.commit != *tested
    {
        return Err(Error::Failed(format!(
            "the parts ran commit {tested}, and the checkout here is at {}",
            here.commit
        )));
    }
    Ok(())
}
