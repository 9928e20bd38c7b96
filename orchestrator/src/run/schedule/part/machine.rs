//! The handle through which one part's state changes, and the helpers that all transitions share.

use std::time::Duration;

use super::state::PartState;
use super::timer::Timer;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record, Stop};
use crate::results::journal::span::Span;
use crate::run::schedule::events::Effect;
use crate::run::schedule::indexes::{PartIndex, TestIndex};
use crate::run::schedule::supply::{Estimates, TestQueue};
use crate::run::schedule::workload::Workload;

/// Borrows one part's state and queue for a step of the scheduler. The other files of this folder
/// add the transitions to it as methods.
pub struct PartMachine<'s, 'w> {
    pub workload: &'w Workload,
    pub index: PartIndex,
    pub state: &'s mut PartState,
    pub queue: &'s mut TestQueue<'w>,
    /// The part only reports its measurements to these, and never reads them.
    pub estimates: &'s mut Estimates,
    pub now: Duration,
    /// Why the whole run is stopping, if it is. A part sets this for fail-fast.
    pub stop: &'s mut Option<Stop>,
    pub effects: &'s mut Vec<(PartIndex, Effect)>,
}

impl PartMachine<'_, '_> {
    pub(super) fn emit(&mut self, effect: Effect) {
        self.effects.push((self.index, effect));
    }

    pub fn record(&mut self, record: Record) {
        self.emit(Effect::Record(record));
    }

    pub(super) fn record_end(&mut self, attempt: Attempt) {
        self.record(Record::End(Box::new(attempt)));
    }

    pub(super) fn record_fault(
        &mut self,
        code: FaultCode,
        severity: Severity,
        message: String,
        output: Option<Span>,
    ) {
        self.record(Record::Fault(Fault {
            output,
            ..Fault::new(code, severity, message)
        }));
    }

    /// Returns `None` for no limit, and for a limit too long to represent.
    pub(super) fn deadline_after(&self, limit: Option<Duration>) -> Option<Duration> {
        self.now.checked_add(limit?)
    }

    pub(super) fn start_timer(&self, limit: Option<Duration>) -> Timer {
        Timer {
            started_at: self.now,
            deadline: self.deadline_after(limit),
            slow_notice_at: self.deadline_after(self.workload.policy.slow_notice_interval),
        }
    }

    pub(super) fn stop_if_fail_fast(&mut self) {
        if self.workload.policy.fail_fast && self.stop.is_none() {
            *self.stop = Some(Stop::FailFast);
        }
    }

    /// Whether the run must end without waiting for workers or profilers. After fail-fast or a quit
    /// from the debugger, there is time for an orderly end.
    pub(super) fn is_stopping_urgently(&self) -> bool {
        !matches!(self.stop, None | Some(Stop::FailFast | Stop::Quit))
    }

    /// Ends the queued tests that the current worker did not find.
    pub fn give_up_missing_tests(&mut self) {
        let Some(worker) = &self.state.worker else {
            return;
        };
        let removed = self
            .queue
            .remove_where(|queued| worker.missing.contains_key(&queued.test));
        let attempts: Vec<Attempt> = removed
            .iter()
            .map(|queued| worker.missing[&queued.test].clone())
            .collect();
        for attempt in attempts {
            self.end_without_running(attempt);
        }
    }

    /// Ends the queued tests that depend on something which this part cannot get or start. Each
    /// gets a copy of `template` with its own id. Returns how many there were.
    pub(super) fn give_up_tests(
        &mut self,
        template: &Attempt,
        is_affected: impl Fn(TestIndex) -> bool,
    ) -> usize {
        self.state.must_not_take_over = true;
        let removed = self.queue.remove_where(|queued| is_affected(queued.test));
        for queued in &removed {
            self.end_without_running(Attempt {
                test: self.workload.tests[queued.test].id.to_string(),
                ..template.clone()
            });
        }
        removed.len()
    }

    fn end_without_running(&mut self, attempt: Attempt) {
        if attempt.ending.is_red() {
            self.stop_if_fail_fast();
        }
        self.record_end(attempt);
    }
}
