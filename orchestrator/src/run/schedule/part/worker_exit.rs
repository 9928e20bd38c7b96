//! Decides who is to blame when a worker has gone: a test, an imported file, the suite or nobody.

use crate::run::Stop;
use std::path::Path;

use super::machine::PartMachine;
use super::state::{KillReason, MAX_STARTS, RunningTest, WorkerState};
use super::timer::format_duration;
use crate::results::journal::fault::{FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record};
use crate::results::journal::span::Span;
use crate::run::schedule::events::{TestResult, WorkerExit};
use crate::run::schedule::indexes::SuiteIndex;
use crate::runners::ending::Ending;

/// A worker that has gone before it ran a test.
struct FailedStart<'e> {
    suite: SuiteIndex,
    /// The file or folder that the worker was importing. "" stands for the suite as a whole.
    importing: Option<String>,
    /// Such as "was killed by SIGSEGV".
    how: &'e str,
    /// After this many failed starts in a row, the part gives up.
    max_starts: u32,
    output: Option<Span>,
}

impl<'e> FailedStart<'e> {
    fn died(suite: SuiteIndex, importing: Option<String>, exit: &'e WorkerExit) -> Self {
        Self {
            suite,
            importing,
            how: &exit.how,
            max_starts: MAX_STARTS,
            output: exit.output.clone(),
        }
    }

    /// A hang gets no second try, which would cost another whole timeout.
    fn hung(suite: SuiteIndex, importing: Option<String>, exit: &'e WorkerExit) -> Self {
        Self {
            how: "timed out",
            max_starts: 1,
            ..Self::died(suite, importing, exit)
        }
    }
}

impl PartMachine<'_, '_> {
    pub(super) fn on_worker_gone(&mut self, exit: &WorkerExit) {
        if self.is_holding_result() {
            self.accept_held_result();
        }
        let Some(worker) = self.state.worker.take() else {
            return;
        };
        self.invalidate_memory_check();

        let suite = worker.suite;
        match worker.state {
            WorkerState::Running(running) => {
                let reason = format!("its process {} mid-test", exit.how);
                self.blame_test(running, Ending::Crashed, reason, exit);
            }
            // A test that waits for a dead node is not to blame for its timeout.
            WorkerState::Killed(KillReason::HungTest(running))
                if *self.stop == Some(Stop::MachineFault) =>
            {
                self.end_interrupted_test(running, exit);
            }
            WorkerState::Killed(KillReason::HungTest(running)) => {
                let timeout = self.workload.tests[running.queued.test].timeout;
                let limit = format_duration(timeout.unwrap_or_default());
                let reason = format!("timed out after {limit}");
                self.blame_test(running, Ending::TimedOut, reason, exit);
            }
            WorkerState::Killed(KillReason::RunStopped(Some(running))) => {
                self.end_interrupted_test(running, exit);
            }
            WorkerState::Killed(KillReason::RunStopped(None)) => {}

            WorkerState::Killed(KillReason::HungImport(importing)) => {
                self.on_failed_start(FailedStart::hung(suite, importing, exit));
            }
            WorkerState::Loading { importing, .. } => {
                self.on_failed_start(FailedStart::died(suite, importing, exit));
            }
            WorkerState::Idle if !worker.has_run_a_test => {
                self.on_failed_start(FailedStart::died(suite, None, exit));
            }

            // In the remaining states, the worker had no test left to run.
            _ if worker.broken_by_red_test => {}
            WorkerState::Exiting(_) if exit.is_clean => {}
            WorkerState::Killed(KillReason::HungExit) => {
                let limit = format_duration(self.workload.policy.exit_timeout.unwrap_or_default());
                self.record_unclean_exit(suite, &format!("had not ended {limit}"), exit);
            }
            WorkerState::Idle | WorkerState::Exiting(_) => {
                self.record_unclean_exit(suite, &exit.how, exit);
            }
        }
        self.record(Record::WorkerGone);
    }

    fn blame_test(
        &mut self,
        running: RunningTest,
        ending: Ending,
        reason: String,
        exit: &WorkerExit,
    ) {
        let result = TestResult {
            attempt: self.unfinished_attempt(&running, ending, reason, exit),
            // The worker is gone already, so the part starts a new one for its next test.
            needs_new_worker: true,
            retryable: exit.retryable,
            server_is_dying: false,
        };
        self.conclude_attempt(running, result);
    }

    /// A test whose result had arrived before the run was stopped keeps that result.
    fn end_interrupted_test(&mut self, mut running: RunningTest, exit: &WorkerExit) {
        if let Some(result) = running.held_result.take() {
            self.conclude_attempt(running, result);
            return;
        }
        let reason = "the run was stopped while this test ran".to_owned();
        let attempt = self.unfinished_attempt(&running, Ending::NotRun, reason, exit);
        self.record_end(attempt);
    }

    fn unfinished_attempt(
        &self,
        running: &RunningTest,
        ending: Ending,
        reason: String,
        exit: &WorkerExit,
    ) -> Attempt {
        let id = &self.workload.tests[running.queued.test].id;
        Attempt {
            duration_s: running.timer.elapsed(self.now).as_secs_f64(),
            output: exit.output.clone(),
            ..Attempt::new(id, ending, Some(reason))
        }
    }

    fn record_unclean_exit(&mut self, suite: SuiteIndex, how: &str, exit: &WorkerExit) {
        let suite = &self.workload.suites[suite];
        let message = format!("a worker of suite {} {how} after its last test", suite.name);
        let output = exit.output.clone();
        self.record_fault(FaultCode::UncleanExit, suite.unclean_exit, message, output);
    }

    /// Lets the part try again, until it has run out of starts. Then the tests of the file that was
    /// being imported fail. If no queued test is in that file, the whole suite is given up.
    fn on_failed_start(&mut self, start: FailedStart) {
        let workload = self.workload;
        let when = match start.importing.as_deref() {
            None => "before it ran a test".to_owned(),
            Some("") => "while loading the suite".to_owned(),
            Some(node) => format!("while importing {node}"),
        };
        let suite_name = &workload.suites[start.suite].name;
        let reason = format!("a worker of suite {suite_name} {} {when}", start.how);

        self.state.failed_worker_starts += 1;
        if self.state.failed_worker_starts < start.max_starts {
            let message = format!("{reason}; trying again");
            let severity = Severity::Warning;
            self.record_fault(FaultCode::WorkerStart, severity, message, start.output);
            return;
        }
        self.state.failed_worker_starts = 0;

        if self.fail_tests_being_imported(&start, &reason) == 0 {
            let message = reason.clone();
            let severity = Severity::Error;
            self.record_fault(FaultCode::WorkerStart, severity, message, start.output);
            let not_run = Attempt::new("", Ending::NotRun, Some(reason));
            self.give_up_tests(&not_run, |test| workload.suite_of(test) == start.suite);
        }
    }

    /// Returns how many queued tests were in the file or folder that the worker was importing.
    fn fail_tests_being_imported(&mut self, start: &FailedStart, reason: &str) -> usize {
        let Some(node) = &start.importing else {
            return 0;
        };
        let workload = self.workload;
        let failed = Attempt {
            output: start.output.clone(),
            ..Attempt::new("", Ending::Failed, Some(reason.to_owned()))
        };
        self.give_up_tests(&failed, |test| {
            let file = &workload.files[workload.tests[test].file];
            file.suite == start.suite && Path::new(&file.name).starts_with(node)
        })
    }
}
