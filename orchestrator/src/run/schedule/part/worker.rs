//! Follows a live worker's progress, and kills the worker when it hangs.

use std::collections::BTreeMap;
use std::time::Duration;

use super::machine::PartMachine;
use super::state::{KillReason, WorkerState};
use super::timer::{Timer, format_duration};
use crate::results::journal::record::Attempt;
use crate::run::schedule::events::Effect;
use crate::run::schedule::indexes::TestIndex;
use crate::run::schedule::workload::Workload;

impl PartMachine<'_, '_> {
    /// Each import gets the whole import timeout.
    pub(super) fn on_importing(&mut self, node: Option<String>) {
        let deadline = self.deadline_after(self.workload.policy.import_timeout);
        if let Some(WorkerState::Loading { timer, importing }) = self.state.worker_state_mut() {
            timer.deadline = deadline;
            *importing = node;
        }
    }

    pub(super) fn on_worker_ready(
        &mut self,
        took: Duration,
        missing: BTreeMap<TestIndex, Attempt>,
    ) {
        let Some(worker) = &mut self.state.worker else {
            return;
        };
        if !matches!(worker.state, WorkerState::Loading { .. }) {
            return;
        }
        worker.state = WorkerState::Idle;
        worker.missing = missing;
        self.estimates.observe_worker_start(took);
        self.give_up_missing_tests();
    }

    pub(super) fn on_test_waiting(&mut self) {
        self.restart_test_timer(None);
    }

    pub(super) fn on_test_began(&mut self) {
        if let Some(WorkerState::Running(running)) = self.state.worker_state() {
            self.restart_test_timer(self.workload.tests[running.queued.test].timeout);
        }
    }

    fn restart_test_timer(&mut self, timeout: Option<Duration>) {
        let timer = self.start_timer(timeout);
        if let Some(running) = self.state.running_test_mut() {
            running.timer = timer;
        }
    }

    /// Killing the processes that the worker leaked takes time, which must not turn a crash into a
    /// timeout.
    pub(super) fn on_worker_died(&mut self) {
        if let Some(timer) = self.state.worker_state_mut().and_then(timer_of) {
            timer.disarm();
        }
    }

    pub(super) fn check_worker_timer(&mut self) {
        let Some(state) = self.state.worker_state_mut() else {
            return;
        };
        let subject = subject_of_timer(state, self.workload);
        let Some(timer) = timer_of(state) else {
            return;
        };
        if !timer.has_expired(self.now) {
            let interval = self.workload.policy.slow_notice_interval;
            if let Some(elapsed) = timer.take_slow_notice(self.now, interval) {
                let elapsed = format_duration(elapsed);
                let notice = format!("slow: {subject} is still running after {elapsed}");
                self.emit(Effect::Notice(notice));
            }
        } else if self.is_holding_result() {
            self.accept_held_result();
        } else {
            self.kill_hung_worker(format!("{subject} timed out"));
        }
    }

    fn kill_hung_worker(&mut self, message: String) {
        let Some(worker) = &mut self.state.worker else {
            return;
        };
        let reason = match worker.take_state() {
            WorkerState::Running(running) => KillReason::HungTest(running),
            WorkerState::Loading { importing, .. } => KillReason::HungImport(importing),
            _ => KillReason::HungExit,
        };
        worker.state = WorkerState::Killed(reason);
        self.emit(Effect::KillHungWorker { message });
    }
}

fn timer_of(state: &mut WorkerState) -> Option<&mut Timer> {
    match state {
        WorkerState::Running(running) => Some(&mut running.timer),
        WorkerState::Loading { timer, .. } | WorkerState::Exiting(timer) => Some(timer),
        WorkerState::Idle | WorkerState::Killed(_) => None,
    }
}

/// Names the thing that the worker's timer measures, for a message that it is slow or timed out.
fn subject_of_timer(state: &WorkerState, workload: &Workload) -> String {
    match state {
        WorkerState::Running(running) => workload.tests[running.queued.test].id.to_string(),
        WorkerState::Loading {
            importing: Some(node),
            ..
        } if !node.is_empty() => format!("the import of {node}"),
        WorkerState::Loading { .. } => "the worker's start".to_owned(),
        _ => "the worker's exit".to_owned(),
    }
}
