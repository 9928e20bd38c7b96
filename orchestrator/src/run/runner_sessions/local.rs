//! Ends the sessions of the parts that have just run here, whose controllers are still running.

use std::collections::BTreeMap;

use super::controller_output::{session_faults, skipped_checks_warning};
use super::results::results_for_controller;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::Fault;
use crate::results::journal::record::Record;
use crate::results::verdict::sessions::{self, SuiteRecordings};
use crate::results::verdict::{Report, Scope, judge};
use crate::run::conductor::journals::Journals;
use crate::run::options::{Options, Purpose};
use crate::run::session::stage_session::Session;
use crate::run::worker::controller::Controller;
use crate::run::worker::diagnose::GRACE;

/// The facts about a run that decide which of a controller's faults count.
struct FinishedRun {
    purpose: Purpose,
    started_a_test: bool,
    /// The run has the results of every selected test.
    is_whole: bool,
    was_stopped: bool,
    reused_passes: bool,
}

impl Session<'_> {
    /// Records the controllers' faults in the first journal, and returns what the controllers
    /// printed.
    pub fn end_runner_sessions(
        &self,
        controllers: BTreeMap<String, Controller>,
        plan: &Plan,
        scope: Scope,
        options: &Options,
        journals: &mut Journals,
    ) -> String {
        let started_a_test = has_started_a_test(journals.all());
        let recorded_by_suite = sessions::recordings_by_suite(journals.all());
        // Judging takes time. It is not needed if the workers have run tests and recorded nothing,
        // since then no hook or plugin is listening for results.
        let needs_report =
            !controllers.is_empty() && (!recorded_by_suite.is_empty() || !started_a_test);
        let report = if needs_report {
            judge(plan, journals.all(), scope)
        } else {
            Report::default()
        };
        let run = FinishedRun::new(plan, scope, options.purpose, &report, started_a_test);
        // If no test has started, the controller is likely to hang where the workers did.
        let timeout = if started_a_test {
            self.timeout()
        } else {
            GRACE
        };

        let config = &self.project.config;
        let reports = [(plan, &report)];
        let mut printed = String::new();
        for (suite, controller) in controllers {
            let recorded = recorded_by_suite.get(&suite).cloned().unwrap_or_default();
            let results = results_for_controller(config, &suite, &recorded, &reports, run.is_whole);
            let end = controller.end_session(results, timeout);
            let faults = session_faults(self, &suite, &end, journals.folder_of(Journals::FIRST));
            for fault in run.faults_to_record(faults, &suite, &recorded) {
                journals.record_after_finish(Journals::FIRST, Record::Fault(fault));
            }
            if !recorded.folders.is_empty() {
                let whole = run.is_whole;
                journals.record_after_finish(Journals::FIRST, Record::Concluded { suite, whole });
                printed += &end.output;
            }
        }
        printed
    }
}

fn has_started_a_test(journals: &[Journal]) -> bool {
    journals
        .iter()
        .flat_map(Journal::records)
        .any(|record| matches!(record, Record::Start { .. }))
}

impl FinishedRun {
    fn new(
        plan: &Plan,
        scope: Scope,
        purpose: Purpose,
        report: &Report,
        started_a_test: bool,
    ) -> Self {
        let was_stopped = report.stopped.is_some();
        Self {
            purpose,
            started_a_test,
            is_whole: sessions::runs_all_selected_tests(plan, scope)
                && purpose != Purpose::Replay
                && !was_stopped,
            was_stopped,
            reused_passes: !plan.reused.is_empty(),
        }
    }

    fn faults_to_record(
        &self,
        mut faults: Vec<Fault>,
        suite: &str,
        recorded: &SuiteRecordings,
    ) -> Vec<Fault> {
        if !self.started_a_test {
            return Vec::new();
        }
        if self.is_whole {
            return faults;
        }
        match self.purpose {
            // The pipeline judges the session once all its jobs have ended.
            Purpose::Job => faults.retain(|fault| !sessions::is_verdict_on_session(fault)),
            Purpose::Run if !self.was_stopped && !self.reused_passes => {
                let remedy = "`merge` or a pipeline applies it to all";
                if let Some(warning) = skipped_checks_warning(suite, recorded, remedy) {
                    faults.push(warning);
                }
            }
            Purpose::Run | Purpose::Replay => {}
        }
        faults
    }
}
