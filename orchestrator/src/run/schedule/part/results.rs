//! Turns a test's result into a recorded attempt, and into a retry or a further sample.

use std::time::Duration;

use super::machine::PartMachine;
use super::state::{RunningTest, WorkerState};
use crate::results::journal::record::Attempt;
use crate::results::verdict::outcome_with_waiver;
use crate::run::schedule::events::TestResult;
use crate::runners::ending::Ending;

/// A client sees its connection break a moment before the server's process has exited.
const SERVER_DEATH_LAG: Duration = Duration::from_millis(250);
/// A killed process can take this long to free its memory and exit.
const SERVER_EXIT_TIME: Duration = Duration::from_secs(30);

impl PartMachine<'_, '_> {
    /// The result races with the news of a server's death, which would be the better reason for a
    /// failure. Where that news may be on its way, the result is held back until the timer expires.
    pub(super) fn on_test_ended(&mut self, result: TestResult) {
        // A result that arrives after a kill is too late: the reason for the kill stands.
        let Some(running) = self.state.running_test_mut() else {
            return;
        };
        let has_servers = !self.workload.tests[running.queued.test].servers.is_empty();
        let suspects_server =
            result.server_is_dying || (has_servers && result.attempt.ending.is_red());
        let must_wait = suspects_server && running.server_died.is_none();
        let longest_wait = if result.server_is_dying {
            SERVER_EXIT_TIME
        } else {
            SERVER_DEATH_LAG
        };
        running.timer.deadline = Some(self.now + longest_wait);
        running.timer.slow_notice_at = None;
        running.held_result = Some(result);
        if !must_wait {
            self.accept_held_result();
        }
    }

    pub(super) fn is_holding_result(&self) -> bool {
        match self.state.worker_state() {
            Some(WorkerState::Running(running)) => running.held_result.is_some(),
            _ => false,
        }
    }

    /// Records the held result, and leaves the worker idle. The part must be holding a result.
    pub(super) fn accept_held_result(&mut self) {
        let Some(worker) = &mut self.state.worker else {
            return;
        };
        let WorkerState::Running(mut running) = worker.take_state() else {
            return;
        };
        let Some(result) = running.held_result.take() else {
            return;
        };
        if result.needs_new_worker {
            worker.announced_next = None;
            worker.broken_by_red_test = result.attempt.ending.is_red();
        }
        if result.attempt.provisional && running.server_died.is_none() {
            self.queue.queue_next_sample(&running.queued);
        }
        self.conclude_attempt(running, result);
    }

    /// Records the end of an attempt. A red one leads to a retry, or else to fail-fast.
    pub(super) fn conclude_attempt(&mut self, running: RunningTest, result: TestResult) {
        let queued = running.queued;
        let mut attempt = result.attempt;
        self.estimates
            .observe_attempt(self.workload, self.index, queued.test, &attempt);
        if matches!(attempt.ending, Ending::Crashed | Ending::TimedOut) {
            self.state.servers_need_restart = true;
        }
        if let Some(reason) = running.server_died {
            fail_for_dead_server(&mut attempt, reason);
        }

        let waiver = self.workload.tests[queued.test].waiver.as_ref();
        if outcome_with_waiver(waiver, &attempt, true).is_red() {
            if !result.retryable {
                self.queue.forbid_retry(&queued);
            }
            attempt.will_retry = self.queue.queue_retry(&queued, self.now);
            if !attempt.will_retry {
                self.stop_if_fail_fast();
            }
        }
        self.record_end(attempt);
    }
}

fn fail_for_dead_server(attempt: &mut Attempt, reason: String) {
    attempt.ending = Ending::Failed;
    attempt.reason = Some(reason);
    attempt.provisional = false;
    attempt.server_died = true;
}
