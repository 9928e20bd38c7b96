//! Edits the journal of a pipeline's job that was interrupted, so that no test is blamed for that.

use std::collections::HashSet;

use super::fault::{Fault, FaultCode, Severity};
use super::in_memory::Journal;
use super::record::{Attempt, Line, Record, Stop};
use crate::runners::ending::Ending;

/// Faults that only keep tests from running, and say nothing about the tests that did run.
const BLOCKING_FAULTS: [FaultCode; 5] = [
    FaultCode::LostJob,
    FaultCode::Setup,
    FaultCode::ServerStart,
    FaultCode::WorkerStart,
    FaultCode::GlobalTimeout,
];

/// Faults that are not blamed on a signal, even if they come right before the end of the job.
const FAULTS_UNRELATED_TO_SIGNALS: [FaultCode; 5] = [
    FaultCode::ImportError,
    FaultCode::DamagedJournal,
    FaultCode::Setup,
    FaultCode::NothingCollected,
    FaultCode::PlanMismatch,
];

/// Why a job left a part unfinished.
#[derive(Clone, Debug)]
pub struct Interruption {
    pub stop: Stop,
    /// The fault to add to the journal, if the interruption is one.
    pub fault: Option<Fault>,
    /// Another job takes over, so this job's machine faults are only warnings.
    pub another_job_takes_over: bool,
    /// The job's tests and servers received the signal along with ci-run, so they are not to blame
    /// for the last failures.
    pub signal_reaches_tests: bool,
    /// Slurm reports that it terminated the job. Slurm signals the tests first, so ci-run may have
    /// finished without noticing.
    pub terminated_by_slurm: bool,
    /// The job failed all its tests, and has left them to the other jobs of its shared run.
    pub gave_back: bool,
}

/// Whether the fault says nothing about the tests that did run.
pub fn only_blocks_tests(fault: &Fault) -> bool {
    fault.severity == Severity::Machine || BLOCKING_FAULTS.contains(&fault.code)
}

impl Journal {
    /// Whether the part was cut short from outside: by a kill, a signal or a machine fault.
    pub fn is_interrupted(&self) -> bool {
        !self.is_finished() || matches!(self.stop(), Some(Stop::Signal(_) | Stop::MachineFault))
    }

    /// Prepares a part to be resumed: faults that only kept its tests from running become warnings.
    ///
    /// If the cause persists, the next job reports it again, and a test that never runs stays red.
    pub fn downgrade_blocking_faults(&mut self) {
        for line in &mut self.lines {
            if let Record::Fault(fault) = &mut line.record
                && only_blocks_tests(fault)
            {
                fault.severity = Severity::Warning;
            }
        }
    }

    /// For a part whose tests other machines have run.
    pub fn downgrade_machine_faults(&mut self) {
        for line in &mut self.lines {
            if let Record::Fault(fault) = &mut line.record
                && fault.severity == Severity::Machine
            {
                fault.severity = Severity::Warning;
            }
        }
    }

    /// Finishes the journal of an interrupted job, and excuses the failures that this caused.
    pub fn interrupt(&mut self, interruption: &Interruption) {
        let last_start = self
            .lines
            .iter()
            .rposition(|line| matches!(line.record, Record::Start { .. }))
            .unwrap_or(0);
        for (index, line) in self.lines.iter_mut().enumerate() {
            let is_after_last_start = index > last_start;
            match &mut line.record {
                Record::End(attempt) if is_after_last_start => interruption.excuse_attempt(attempt),
                Record::Fault(fault) if interruption.excuses_fault(fault, is_after_last_start) => {
                    fault.severity = Severity::Warning;
                }
                _ => {}
            }
        }

        if interruption.another_job_takes_over {
            self.discard_cut_session();
        }
        if interruption.gave_back {
            self.leave_failures_to_another_machine();
        }

        // The part holds no GPUs from here on.
        self.add(Record::Gpus {
            devices: Vec::new(),
        });
        if let Some(fault) = &interruption.fault {
            self.add(Record::Fault(fault.clone()));
        }
        self.finish(Some(interruption.stop));
    }

    /// Makes the green tests of the last worker count as not run, if the suite has checks on the
    /// whole session. The worker was cut short before it saved what those need, such as coverage.
    pub fn discard_cut_session(&mut self) {
        let is_worker_start = |line: &Line| matches!(line.record, Record::WorkerStarting { .. });
        let Some(worker_start) = self.lines.iter().rposition(is_worker_start) else {
            return;
        };
        let has_checks = |line: &Line| matches!(&line.record, Record::Recording { gates, .. } if !gates.is_empty());
        let Some(offset) = self.lines[worker_start..].iter().position(has_checks) else {
            return;
        };
        self.lines.remove(worker_start + offset);
        for line in &mut self.lines[worker_start..] {
            if let Record::End(attempt) = &mut line.record
                && !attempt.ending.is_red()
            {
                attempt.ending = Ending::NotRun;
                attempt.reason = Some("its job ended before the session's data was saved".into());
            }
        }
    }

    /// The failures stand until another job has run those tests.
    fn leave_failures_to_another_machine(&mut self) {
        self.downgrade_blocking_faults();
        for attempt in self.attempts_mut() {
            attempt.will_retry |= attempt.ending.is_failure();
        }
    }

    /// For a job that has run to its end. A tie can cancel a retry, and the failure then stands.
    pub fn drop_cancelled_retries(&mut self) {
        let mut seen_tests = HashSet::new();
        for attempt in self.attempts_mut().rev() {
            let is_last = seen_tests.insert(attempt.test.clone());
            attempt.will_retry &= !is_last;
        }
    }
}

impl Interruption {
    /// Marks one of the job's last attempts as not run, if the interruption explains its ending.
    fn excuse_attempt(&self, attempt: &mut Attempt) {
        let is_explained = self.signal_reaches_tests || attempt.ending == Ending::NotRun;
        if attempt.ending.is_red() && is_explained {
            attempt.ending = Ending::NotRun;
            attempt.reason = Some(self.stop.reason());
            attempt.will_retry = false;
        }
    }

    /// Whether the fault should be only a warning, given this interruption.
    fn excuses_fault(&self, fault: &Fault, is_after_last_start: bool) -> bool {
        if fault.severity == Severity::Machine {
            return self.another_job_takes_over;
        }
        self.signal_reaches_tests
            && is_after_last_start
            && !FAULTS_UNRELATED_TO_SIGNALS.contains(&fault.code)
    }
}
