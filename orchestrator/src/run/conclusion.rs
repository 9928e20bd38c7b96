//! Ends each suite's session once, on all of its results: after a run here, or over parts and splits that ran apart.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::FaultCode;
use super::conductor::journals::Journals;
use super::options::{Options, Purpose};
use super::session::state::Session;
use super::worker::controller::{Answer, Controller};
use super::worker::diagnose::GRACE;
use super::worker::seat::Commission;
use crate::error::{Error, Result};
use crate::host::streams::say;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::project::config::Config;
use crate::project::disk::git;
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::record::{Record, Settings};
use crate::results::journal::span::Span;
use crate::results::journal::{Journal, plan_as_run};
use crate::results::report::github;
use crate::results::report::text::printable;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::sessions::{self, Recorded};
use crate::results::verdict::{Outcome, Report, Scope, judge};
use crate::runners::protocol::{Conclude, Duties, ProblemCode};
use crate::runners::registry::runner_of;

/// The results of one split of a stage, or of all of the stage if it has no splits.
pub struct Split {
    pub plan: Plan,
    /// Those that count.
    pub journals: Vec<Journal>,
    pub report: Report,
    /// The folder of its reports.
    pub out: PathBuf,
}

impl Split {
    /// Whether nothing that the other splits do can change its verdict.
    pub fn is_judged_alone(&self) -> bool {
        let judged: BTreeSet<_> = self
            .journals
            .iter()
            .flat_map(sessions::concluded_whole)
            .collect();
        sessions::recorded(&self.journals)
            .keys()
            .all(|suite| judged.contains(suite.as_str()))
    }
}

impl Session<'_> {
    /// For the parts that ran here. Returns what the controllers printed.
    pub fn conclude_sessions(
        &self,
        controllers: BTreeMap<String, Controller>,
        plan: &Plan,
        scope: Scope,
        options: &Options,
        journals: &mut Journals,
    ) -> String {
        let has_started = journals
            .all()
            .iter()
            .flat_map(Journal::records)
            .any(|one| matches!(one, Record::Start { .. }));
        let recorded = sessions::recorded(journals.all());
        let is_heard = !controllers.is_empty() && (!recorded.is_empty() || !has_started);
        let report = if is_heard {
            judge(plan, journals.all(), scope)
        } else {
            Report::default()
        };
        let is_whole = sessions::is_whole(plan, scope)
            && options.purpose != Purpose::Replay
            && report.stopped.is_none();
        let mut printed = String::new();
        for (suite, controller) in controllers {
            let workers = recorded.get(&suite).cloned().unwrap_or_default();
            let order = order_for(
                &self.project.config,
                &suite,
                &workers,
                &[(plan, &report)],
                is_whole,
            );
            // With no test started, the controller is likely to hang where the workers did.
            let answer =
                controller.conclude(order, if has_started { self.timeout() } else { GRACE });
            let mut faults = self.faults_of(&suite, &answer, &journals.all()[0].folder);
            if !has_started {
                faults.clear();
            } else if !is_whole && options.purpose == Purpose::Job {
                // The pipeline judges the session once all its jobs have ended.
                faults.retain(|fault| !sessions::is_verdict_on_session(fault));
            } else if !is_whole
                && options.purpose == Purpose::Run
                && report.stopped.is_none()
                && plan.reused.is_empty()
            {
                faults.extend(unjudged(
                    &suite,
                    &workers,
                    "`merge` or a pipeline applies it to all",
                ));
            }
            for fault in faults {
                journals.record_after_finish(0, Record::Fault(fault));
            }
            if !workers.folders.is_empty() {
                journals.record_after_finish(
                    0,
                    Record::Concluded {
                        suite,
                        whole: is_whole,
                    },
                );
                printed += &answer.output;
            }
        }
        printed
    }

    /// Keeps the controller's output in `folder`, where the faults point to it.
    fn faults_of(&self, suite: &str, answer: &Answer, folder: &Path) -> Vec<Fault> {
        let index = self
            .project
            .config
            .suites
            .get_index_of(suite)
            .unwrap_or_default();
        let file = RunFolder::session_log_name(index);
        let is_kept = !answer.output.trim().is_empty()
            && std::fs::write(folder.join(&file), &answer.output).is_ok();
        let output = is_kept.then_some(Span {
            file,
            start: 0,
            end: answer.output.len() as u64,
        });
        let fault = |code, severity, message: &str| Fault {
            output: output.clone(),
            ..Fault::new(code, severity, format!("suite {suite}: {message}"))
        };
        let problems = match &answer.problems {
            Ok(problems) => problems,
            Err(how) => {
                let message = format!("the pytest process that ends its session {how}");
                return vec![fault(FaultCode::Controller, Severity::Error, &message)];
            }
        };
        let mut faults = Vec::new();
        for problem in problems {
            let code = match problem.code {
                ProblemCode::Session => FaultCode::Session,
                ProblemCode::Coverage => FaultCode::Coverage,
            };
            let severity = if problem.is_warning {
                Severity::Warning
            } else {
                Severity::Error
            };
            faults.push(fault(code, severity, &problem.message));
        }
        faults
    }

    /// Starts a controller for results that are all in.
    fn replay(
        &self,
        suite: &str,
        workers: &Recorded,
        splits: &[Split],
        is_whole: bool,
    ) -> Result<Answer> {
        let plans: Vec<_> = splits
            .iter()
            .map(|split| plan_as_run(&split.plan, &split.journals))
            .collect();
        let results: Vec<_> = plans
            .iter()
            .zip(splits)
            .map(|(plan, split)| (&**plan, &split.report))
            .collect();
        let commission = Commission {
            suite: suite.to_owned(),
            paths: plans
                .iter()
                .find_map(|plan| plan.suites.get(suite))
                .cloned()
                .unwrap_or_default(),
            files: plans[0].named_files.get(suite).cloned(),
            part_count: plans.iter().map(|plan| plan.layout.parts.len()).sum(),
            ..Commission::default()
        };
        let duties = Duties {
            live_parts: 0,
            writes_reports: true,
            clears_folders: false,
        };
        let order = order_for(&self.project.config, suite, workers, &results, is_whole);
        Ok(Controller::start(self, &commission, duties)?.conclude(order, self.timeout()))
    }
}

pub fn show(printed: &str) {
    if !printed.trim().is_empty() {
        github::stop_commands();
        say(printable(printed).trim_matches('\n'));
    }
}

fn order_for(
    config: &Config,
    name: &str,
    workers: &Recorded,
    results: &[(&Plan, &Report)],
    is_whole: bool,
) -> Conclude {
    let suite = &config.suites[name];
    let folders = workers
        .folders
        .iter()
        .filter_map(|folder| std::path::absolute(folder).ok())
        .collect();
    let mut order = Conclude {
        folders,
        is_whole,
        lacks_results: runner_of(suite).imports_own_files(suite),
        ..Conclude::default()
    };
    for (plan, report) in results {
        let is_its_own = |id: &str| match plan.tests.get(id) {
            Some(planned) => planned.suite == name,
            None => id == format!("suite {name}") || config.suites_for(id).contains(&name),
        };
        let telling = report
            .tests
            .iter()
            .filter(|row| row.outcome.is_red() || row.outcome == Outcome::Xfailed);
        for row in telling.filter(|row| is_its_own(&row.id)) {
            let test = row
                .id
                .strip_prefix(&suite.prefix)
                .unwrap_or(&row.id)
                .to_owned();
            if row.outcome.is_red() {
                order.lacks_results |= row.attempts == 0;
                order.red.insert(
                    test,
                    row.reason
                        .clone()
                        .unwrap_or_else(|| row.outcome.name().to_owned()),
                );
            } else {
                order.excused.push(test);
            }
        }
        order.lacks_results |= !plan.doubts.is_empty();
    }
    order
}

/// Says that what judges all results together has not done so.
fn unjudged(suite: &str, workers: &Recorded, why: &str) -> Option<Fault> {
    let gates = Vec::from_iter(workers.gates.iter().map(String::as_str)).join(" and ");
    let message =
        format!("suite {suite}: its {gates} was not applied to these results alone: {why}");
    (!gates.is_empty()).then(|| Fault::new(FaultCode::Session, Severity::Warning, message))
}

/// Judges the sessions of one stage over parts that ran apart. The last split's report takes the faults.
///
/// `project` is the checkout here, if there is one. Where a session cannot be judged, that is an error if it has a
/// gate such as a coverage floor, and otherwise has the severity `if_unable`.
pub fn conclude_stage(
    project: Option<&Project>,
    splits: &mut [Split],
    has_all_splits: bool,
    if_unable: Severity,
) {
    let journals = || splits.iter().flat_map(|split| &split.journals);
    let judged: BTreeSet<_> = journals().flat_map(sessions::concluded_whole).collect();
    let mut recorded = sessions::recorded(journals());
    recorded.retain(|suite, _| !judged.contains(suite.as_str()));
    let has_reuse = splits.iter().any(|split| !split.plan.reused.is_empty());
    let has_gaps = splits
        .iter()
        .any(|split| split.report.totals.contains_key(&Outcome::NotRun));
    let is_whole = has_all_splits && !has_reuse && !has_gaps;

    let mut faults = Vec::new();
    let mut has_judged_all = !recorded.is_empty() && judged.is_empty();
    for (suite, workers) in &recorded {
        match conclude_suite(project, suite, workers, splits, is_whole) {
            Ok(found) => faults.extend(found),
            Err(error) => {
                let severity = if is_whole && !workers.gates.is_empty() {
                    Severity::Error
                } else {
                    if_unable
                };
                let gates: String = workers
                    .gates
                    .iter()
                    .map(|gate| format!("{gate} and "))
                    .collect();
                let message = format!(
                    "suite {suite}: its {gates}session hooks could not see all results: {}",
                    error.message()
                );
                faults.push(Fault::new(FaultCode::Controller, severity, message));
                has_judged_all = false;
            }
        }
        if !has_all_splits {
            faults.extend(unjudged(
                suite,
                workers,
                "a pipeline applies it to all splits",
            ));
        }
    }
    if has_judged_all {
        for split in splits.iter_mut() {
            split.report.drop_verdicts_on_shares();
        }
    }
    if let Some(last) = splits.last_mut() {
        last.report.add_faults(faults);
    }
}

fn conclude_suite(
    project: Option<&Project>,
    suite: &str,
    workers: &Recorded,
    splits: &[Split],
    is_whole: bool,
) -> Result<Vec<Fault>> {
    let begin = &splits
        .iter()
        .find_map(|split| split.journals.first())
        .expect("a worker has a journal")
        .begin;
    let found =
        project.and_then(|project| Some((project, project.stage(Some(&begin.stage)).ok()?)));
    let Some((project, stage)) =
        found.filter(|(project, _)| project.config.suites.contains_key(suite))
    else {
        return Err(Error::Failed(
            "that takes a checkout of the project, with its Python".into(),
        ));
    };
    let here = git::checkout(&project.root).map(|checkout| checkout.commit);
    if let Some((here, theirs)) = here
        .zip(begin.commit.as_ref())
        .filter(|(here, theirs)| here != *theirs)
    {
        return Err(Error::Failed(format!(
            "the parts ran commit {theirs}, and the checkout here is at {here}"
        )));
    }
    let session = Session::new(
        project,
        stage,
        Settings {
            simulate_gpus: None,
            ..begin.settings.clone()
        },
    )?;
    let mut answer = session.replay(suite, workers, splits, is_whole)?;
    // A fresh checkout may get its Python from `setup`, which is worth its time only where a verdict depends on it.
    if answer.problems.is_err()
        && !workers.gates.is_empty()
        && !project.config.suites[suite].setup.is_empty()
    {
        session.set_up(|name| name == suite)?;
        answer = session.replay(suite, workers, splits, is_whole)?;
    }
    show(&answer.output);
    match &answer.problems {
        Ok(_) => Ok(session.faults_of(suite, &answer, &splits[splits.len() - 1].out)),
        Err(how) => Err(Error::Failed(format!("pytest {how}"))),
    }
}
